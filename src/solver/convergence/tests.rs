use super::*;

#[test]
fn geometric_decrease_stops_just_within_the_tolerance() {
    let tolerance = 1e-3;
    for (rate, scale) in [(0.3_f64, 1.0), (0.7, 1e-20), (0.95, 1e20)] {
        let mut convergence = Convergence::new::<f64>(2.0 * scale, tolerance);
        let excess = (1..1000).map(|step| rate.powi(step)).find(|excess| {
            convergence
                .record(Evaluation { objective: (1.0 + excess) * scale, ..Default::default() });
            convergence.status() == Status::Converged
        });
        let fraction = excess.unwrap() / tolerance;
        assert!(
            rate / 3.0 < fraction && fraction < 0.5,
            "{fraction} of the tolerance at rate {rate}"
        );
    }
}

#[test]
fn short_step_steep_start_and_overflow_do_not_converge() {
    for objectives in [[9.0, 8.2, 7.6, 7.599_999], [9.6, 8.78, 8.755, f64::INFINITY]] {
        let mut convergence = Convergence::new::<f64>(40.0, 1e-3);
        for objective in objectives {
            convergence.record(Evaluation { objective, ..Default::default() });
            assert_eq!(convergence.status(), Status::Running, "at {objective}");
        }
    }
}

#[test]
fn a_plateau_of_the_gap_is_detected_under_a_steep_decay() {
    for (plateau, expected) in [(0.0, Status::Converged), (1.2e-3, Status::Running)] {
        let mut convergence = Convergence::new::<f64>(1.0, 1e-3);
        for transient in [3e-2, 6e-3, 1.2e-3] {
            let kkt = KktResidual::from_code(1.0, plateau + transient, 1.0);
            convergence.record(Evaluation { objective: 1.0, kkt });
        }
        assert_eq!(convergence.status(), expected, "plateau {plateau}");
    }
}

#[test]
fn a_constant_objective_converges_only_if_the_kkt_conditions_hold() {
    for (magnitude, violation, threshold, expected) in [
        (10.0, 1e-5, 0.1, Status::Converged),
        (10.0, 1e-3, 0.1, Status::Running),
        (0.1, 1e-4, 1e-6, Status::Running),
        (1e4, 1e-4, 1e-4, Status::PrecisionLimit),
    ] {
        let mut convergence = Convergence::new::<f32>(1.0, 1e-3);
        let kkt = KktResidual::from_code(magnitude, violation, threshold);
        convergence.record(Evaluation { objective: 1.0, kkt });
        assert_eq!(convergence.status(), expected, "violation {violation} of {magnitude}");
    }
}
