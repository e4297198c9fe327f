//! The check that `A = Aᴴ` for each frontal slice `A`, in `O(size²)` time for each.

use num_traits::{Float, Zero};

use crate::linalg::dense::get_max_part;
use crate::linalg::operands::{SliceLocation, SliceLocator};
use crate::scalar::precompiled;
use crate::support::simd::auto_vectorize;
use crate::tensor::compute_max_abs_part;
use crate::{Error, Real, Result, Scalar};

/// The rounding error that an entry may have, in units of `epsilon * sqrt(size)` times the
/// magnitude that [`NoiseFloor`] selects.
const NOISE_FACTOR: f64 = 32.0;

/// Which values outside an entry's own slice, row and column contribute rounding errors to it.
#[derive(Clone, Copy)]
pub(crate) enum NoiseFloor {
    /// None: the slices are independent. A slice whose strictly lower triangle is zero is accepted
    /// as the upper triangle of a Hermitian one.
    None,
    /// The diagonal tubes of its row and column, which bound it in a positive definite spectrum.
    Diagonal,
    /// All values, since the diagonal of an indefinite spectrum bounds nothing.
    Global,
}

/// Returns an error unless the finite slices `[size, size, slices]` are Hermitian to half their
/// digits. Entry `(i, j)` is compared with `|a_ij| + sqrt(|a_ii a_jj|)`, so that large rows and
/// large slices do not hide the asymmetry of small ones. `requirement` starts the message.
pub(crate) fn ensure_hermitian<T: Scalar>(
    values: &[T],
    size: usize,
    floor: NoiseFloor,
    requirement: &'static str,
    slice_locator: SliceLocator,
) -> Result<()> {
    let entry = precompiled!(T: Scalar, find_asymmetric_entry(
        values: &[T],
        size: usize,
        floor: NoiseFloor,
    ) -> Option<[usize; 3]>);
    let Some([row, column, slice]) = entry else { return Ok(()) };
    let get_value =
        |row, column| values[(row * size + column) * (values.len() / size / size) + slice];
    let SliceLocation { what, shape, slice_index } = slice_locator(slice);
    let values = Box::new([get_value(row, column).to_string(), get_value(column, row).to_string()]);
    Err(Error::NotHermitian { what, shape, slice_index, entry: [row, column], values, requirement })
}

/// The row, column and slice of the first entry that exceeds its tolerance.
fn find_asymmetric_entry<T: Scalar>(
    values: &[T],
    size: usize,
    floor: NoiseFloor,
) -> Option<[usize; 3]> {
    if values.is_empty() {
        return None;
    }
    let slice_count = values.len() / (size * size);
    let get_tube =
        |row: usize, column: usize| &values[(row * size + column) * slice_count..][..slice_count];
    let epsilon = T::Real::epsilon();
    let noise_ratio = NOISE_FACTOR * (size as f64).sqrt() * epsilon.to_double();
    let to_root = |magnitude: f64| T::Real::from_double((noise_ratio * magnitude).sqrt());
    let noise_roots = match floor {
        NoiseFloor::None => vec![T::Real::zero(); size],
        NoiseFloor::Diagonal => {
            (0..size).map(|row| to_root(compute_max_abs_part(get_tube(row, row)))).collect()
        }
        NoiseFloor::Global => vec![to_root(compute_max_abs_part(values)); size],
    };
    let mut roots = Vec::with_capacity(size * slice_count);
    for row in 0..size {
        roots.extend(get_tube(row, row).iter().map(|&value| get_max_part(value).sqrt()));
    }
    let get_roots = |row: usize| &roots[row * slice_count..][..slice_count];
    let tolerance = epsilon.sqrt();
    let mut is_asymmetric = vec![false; slice_count];
    let mark_slices = |is_asymmetric: &mut [bool], row: usize, columns: std::ops::Range<usize>| {
        auto_vectorize(
            #[inline(always)]
            || {
                for column in columns {
                    let noise = noise_roots[row] * noise_roots[column];
                    let entries = get_tube(row, column).iter().zip(get_tube(column, row));
                    let scales = get_roots(row).iter().zip(get_roots(column));
                    for (flag, ((&upper, &lower), (&row_root, &column_root))) in
                        is_asymmetric.iter_mut().zip(entries.zip(scales))
                    {
                        let limit = tolerance * row_root * column_root
                            + tolerance * get_max_part(upper)
                            + noise;
                        *flag |= get_max_part(upper - lower.conjugate()) > limit;
                    }
                }
            },
        );
    };
    (0..size).for_each(|row| mark_slices(&mut is_asymmetric, row, row..size));

    let is_upper_storage = |slice: usize| {
        matches!(floor, NoiseFloor::None)
            && (0..size).all(|row| (0..row).all(|column| get_tube(row, column)[slice].is_zero()))
    };
    let slice = (0..slice_count).find(|&slice| is_asymmetric[slice] && !is_upper_storage(slice))?;
    is_asymmetric.fill(false);
    let mut entries = (0..size).flat_map(|row| (row..size).map(move |column| [row, column, slice]));
    entries.find(|&[row, column, _]| {
        mark_slices(&mut is_asymmetric, row, column..column + 1);
        is_asymmetric[slice]
    })
}
