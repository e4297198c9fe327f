//! The Khatri-Rao product: the Kronecker product of one vector from each factor, for each term.

use crate::support::memory;
use crate::{Result, Scalar};

/// The axis that indexes the terms, in each row-major factor and in the product.
#[derive(Clone, Copy)]
pub(crate) enum TermAxis {
    /// The shape is `[term_count, length]`.
    Rows,
    /// The shape is `[length, term_count]`.
    Columns,
}

/// Computes the Khatri-Rao product of non-empty `factors`. Its length is the product of theirs.
pub(crate) fn compute_khatri_rao<T: Scalar>(
    factors: &[&[T]],
    term_count: usize,
    term_axis: TermAxis,
) -> Result<Vec<T>> {
    let multiply_entries = |target: &mut [T], left: &[T], right: &[T]| {
        let pairs = left.iter().zip(right);
        target.iter_mut().zip(pairs).for_each(|(value, (&left, &right))| *value = left * right);
    };
    let mut product = vec![T::one(); term_count];
    for factor in factors {
        let product_len = product.len() / term_count;
        let length = factor.len() / term_count;
        let mut extended = memory::zeroed(&[term_count, product_len, length])?;
        match term_axis {
            TermAxis::Rows => {
                for (index, (row, &weight)) in extended.chunks_mut(length).zip(&product).enumerate()
                {
                    for (value, &entry) in
                        row.iter_mut().zip(&factor[index / product_len * length..])
                    {
                        *value = weight * entry;
                    }
                }
            }
            TermAxis::Columns => {
                for (block, weights) in
                    extended.chunks_mut(factor.len()).zip(product.chunks(term_count))
                {
                    for (row, entries) in
                        block.chunks_mut(term_count).zip(factor.chunks(term_count))
                    {
                        multiply_entries(row, weights, entries);
                    }
                }
            }
        }
        product = extended;
    }
    Ok(product)
}

#[cfg(test)]
mod tests;
