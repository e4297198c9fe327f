//! Requests that cannot fit, which must be rejected with their size.

use tubal::Error;
use tubal::prelude::*;

use crate::support::assert_error;

#[test]
fn oversized_requests_report_their_size() {
    let tensor = Tensor::<f64, 3>::zeros([2, 2, 500_000]);
    assert_error!(
        tensor.circulant(),
        Error::TooLarge { shape, bytes: 8e12 } if shape == &[1_000_000; 2]
    );
    assert_error!(
        Tcsc::new([2, 1_000_000_000, 11]).fit(&tensor),
        Error::InvalidShape { name: "filters", requirement, .. }
            if requirement.contains("88.00 GB")
    );
    assert_error!(
        Tensor::<f32, 3>::try_zeros([1 << 40; 3]),
        Error::TooLarge { bytes, .. } if *bytes == (1u128 << 122) as f64
    );
}

#[cfg(target_os = "linux")]
#[test]
fn requests_above_available_memory_are_rejected() {
    let excessive_bytes = 2 * tubal::available_memory().unwrap() as usize;
    let scalar = Tensor::<u8, 1>::zeros([1]);
    let repeated = scalar.view().broadcast([excessive_bytes]).unwrap();
    assert_error!(Tensor::concatenate(0, &[repeated]), Error::TooLarge { .. });

    // The dense codes fit once, but not as often as ADMM holds them.
    let signal = Tensor::<f64, 3>::random([1, 1, 1 << 16], 0);
    let learner = Tcsc::new([1, excessive_bytes / 4 / (8 << 16), 2]).solver(Solver::Admm);
    assert_error!(learner.fit(&signal), Error::TooLarge { .. });

    // So do the filters, which must be rejected before they are drawn.
    let length = excessive_bytes / 4 / (8 << 20);
    assert_error!(
        Tcsc::new([1, 1 << 20, length]).fit(&signal),
        Error::TooLarge { shape, .. } if shape == &[1, 1 << 20, length]
    );
}
