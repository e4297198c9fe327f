//! The runner and assertions that the suites share.

use std::fmt::Debug;
use std::str::FromStr;

use num_traits::Float;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tubal::prelude::*;
pub use tubal::strategies::lengths;
use tubal::tensor::Storage;

fn read_env_variable<V: FromStr<Err: Debug>>(name: &str) -> Option<V> {
    std::env::var(name).ok().map(|value| value.parse().expect(name))
}

/// Runs `property`, which fails by panicking, on `cases` values of `strategy` from a fixed seed.
/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override the two, for a longer or a different run.
#[track_caller]
pub fn check_property<S: Strategy>(cases: u32, strategy: S, property: &dyn Fn(S::Value)) {
    let config = Config {
        cases: read_env_variable("PROPTEST_CASES").unwrap_or(cases),
        rng_seed: RngSeed::Fixed(read_env_variable("PROPTEST_RNG_SEED").unwrap_or(1)),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

/// The shape `[rows, columns, tubes...]`.
pub fn make_shape<const N: usize>(rows: usize, columns: usize, tubes: &[usize]) -> [usize; N] {
    [&[rows, columns], tubes].concat().try_into().unwrap()
}

/// Asserts equal shapes, and a distance within 100 rounding errors of the norm of `expected`.
#[track_caller]
pub fn assert_close<T: Scalar, const N: usize>(
    actual: &Tensor<T, N, impl Storage<T>>,
    expected: &Tensor<T, N, impl Storage<T>>,
) {
    assert_within(actual, expected, 100.0 * T::Real::epsilon().to_double());
}

/// Asserts equal shapes, and a distance of at most `tolerance` times the norm of `expected`.
#[track_caller]
pub fn assert_within<T: Scalar, const N: usize>(
    actual: &Tensor<T, N, impl Storage<T>>,
    expected: &Tensor<T, N, impl Storage<T>>,
    tolerance: f64,
) {
    assert_eq!(actual.shape(), expected.shape());
    let distance = (actual - expected).norm().to_double();
    let norm = expected.norm().to_double();
    assert!(distance <= tolerance * norm, "off by {distance:e} of {norm:e}:\n{actual}\n{expected}");
}

/// Asserts that a `Result` is an error that matches a pattern, with an optional guard.
macro_rules! assert_error {
    ($result:expr, $pattern:pat $(if $guard:expr)? $(,)?) => {
        std::assert_matches!(&$result.err(), Some($pattern) $(if $guard)?)
    };
}
pub(crate) use assert_error;

/// Calls a function that is generic over a scalar type, for each of the four.
macro_rules! for_each_scalar {
    ($function:ident $(::<$order:literal>)?) => {
        $function::<f32 $(, $order)?>();
        $function::<f64 $(, $order)?>();
        $function::<tubal::Complex<f32> $(, $order)?>();
        $function::<tubal::Complex<f64> $(, $order)?>();
    };
}
pub(crate) use for_each_scalar;
