//! The matrix exponential, by scaling and squaring of the Padé approximant of degree 13 (Al-Mohy and
//! Higham 2009).

use super::schur::Schur;
use super::square::{Square, to_modulus};
use super::{Complex64, Failure};
use crate::linalg::dense::lu_solve;

/// The coefficients of the approximant's numerator, by increasing degree.
const PADE_COEFFICIENTS: [f64; 14] = [
    64764752532480000.0,
    32382376266240000.0,
    7771770303897600.0,
    1187353796428800.0,
    129060195264000.0,
    10559470521600.0,
    670442572800.0,
    33522128640.0,
    1323241920.0,
    40840800.0,
    960960.0,
    16380.0,
    182.0,
    1.0,
];

/// The largest `‖Aᵏ‖^(1/k)` at which the approximant is accurate to double precision.
const MAX_SCALED_NORM: f64 = 4.25;

/// The degree and the reciprocal coefficient of the first term of the approximant's backward error.
const ERROR_DEGREE: i32 = 27;
const ERROR_DIVISOR: f64 = 1.132_507_756_060_211e35;

/// The base-2 logarithm of the largest norm whose sixth power is computed without scaling.
const MAX_NORM_EXPONENT: f64 = 100.0;

/// Each squaring doubles the relative error of a small eigenvalue's term. A matrix that needs more
/// than this is made triangular first, so that its diagonal can be recomputed.
const MAX_DENSE_SQUARINGS: i32 = 8;

pub(super) fn compute_exponential(matrix: Square) -> Result<Square, Failure> {
    let powers = ScaledPowers::new(&matrix);
    if powers.squaring_count <= MAX_DENSE_SQUARINGS || matrix.is_upper_triangular() {
        return Ok(powers.exponentiate(&matrix));
    }
    let schur = Schur::new(matrix)?;
    Ok(schur.transform_back(&ScaledPowers::new(&schur.triangle).exponentiate(&schur.triangle)))
}

/// The powers 1, 2, 4 and 6 of a matrix divided by `2^squaring_count`.
struct ScaledPowers {
    powers: [Square; 4],
    squaring_count: i32,
}

impl ScaledPowers {
    fn new(matrix: &Square) -> Self {
        let count_halvings = |exponent: f64| exponent.ceil().clamp(0.0, f64::MAX_EXP.into()) as i32;
        let initial_count = count_halvings(matrix.compute_norm().log2() - MAX_NORM_EXPONENT);
        let mut first = matrix.clone();
        first.scale(0.5f64.powi(initial_count));
        let second = first.multiply(&first);
        let fourth = second.multiply(&second);
        let sixth = fourth.multiply(&second);
        // For a non-normal matrix this is far below the norm, which would cause overscaling.
        let radius =
            fourth.compute_norm().powf(1.0 / 4.0).max(sixth.compute_norm().powf(1.0 / 6.0));
        let count = count_halvings((radius / MAX_SCALED_NORM).log2())
            .max(count_halvings(estimate_excess_exponent(&first)));
        let mut powers = [first, second, fourth, sixth];
        for (power, degree) in powers.iter_mut().zip([1, 2, 4, 6]) {
            power.scale(0.5f64.powi(count * degree));
        }
        Self { powers, squaring_count: initial_count + count }
    }

    /// Returns the exponential of `matrix`, whose powers `self` must hold.
    fn exponentiate(self, matrix: &Square) -> Square {
        let Self { powers: [first, second, fourth, sixth], squaring_count } = self;
        let size = matrix.size;
        let [even, odd] = [0, 1].map(|parity| {
            let get_coefficient = |degree: usize| PADE_COEFFICIENTS[degree + parity];
            let mut low = Square::from_scalar(size, get_coefficient(0));
            let mut high = Square::from_scalar(size, 0.0);
            for (power, degree) in [(&second, 2), (&fourth, 4), (&sixth, 6)] {
                low.add_scaled(get_coefficient(degree), power);
                high.add_scaled(get_coefficient(degree + 6), power);
            }
            low.add_scaled(1.0, &sixth.multiply(&high));
            low
        });
        let odd = first.multiply(&odd);
        let mut denominator = even.clone();
        denominator.add_scaled(-1.0, &odd);
        let mut result = even;
        result.add_scaled(1.0, &odd);
        if !lu_solve(&mut denominator.values, &mut result.values, [size; 2], 0.0) {
            // Only overflow makes the denominator singular, and the caller reports that.
            result.values.fill(Complex64::new(f64::INFINITY, 0.0));
        }
        let is_triangular = matrix.is_upper_triangular();
        for remaining_count in (0..=squaring_count).rev() {
            for index in (0..size).filter(|_| is_triangular) {
                result[[index; 2]] = (matrix[[index; 2]] * 0.5f64.powi(remaining_count)).exp();
            }
            if remaining_count > 0 {
                result = result.multiply(&result);
            }
        }
        result
    }
}

/// The base-2 logarithm of the divisor that brings the first term of the backward error, evaluated
/// on the moduli of `matrix`, down to the unit roundoff. It accounts for cancellation in the powers.
fn estimate_excess_exponent(matrix: &Square) -> f64 {
    let moduli = Vec::from_iter(matrix.values.iter().copied().map(to_modulus));
    let mut vector = vec![1.0; matrix.size];
    let mut exponent = -(ERROR_DIVISOR * f64::EPSILON / 2.0).log2() - matrix.compute_norm().log2();
    for _ in 0..ERROR_DEGREE {
        let rows = moduli.chunks(matrix.size);
        let product = Vec::from_iter(
            rows.map(|row| row.iter().zip(&vector).map(|(a, b)| a * b).sum::<f64>()),
        );
        let largest = product.iter().copied().fold(0.0, f64::max);
        if largest == 0.0 {
            return 0.0;
        }
        vector.iter_mut().zip(product).for_each(|(entry, value)| *entry = value / largest);
        exponent += largest.log2();
    }
    exponent / f64::from(ERROR_DEGREE - 1)
}
