//! The principal square root (Björck and Hammarling 1983) and logarithm (inverse scaling and
//! squaring; Higham 2008, section 11.5), on the Schur form. Neither needs eigenvectors, so both are
//! accurate for defective matrices.

use std::f64::consts::{LN_2, PI};

use super::balance::shift_complex;
use super::schur::Schur;
use super::square::{Square, add_row, divide, to_modulus};
use super::uncertainty::Uncertainty;
use super::{Complex64, Failure};

/// The largest norm of `X` at which the quadrature below gives `log(I + X)` to double precision.
const MAX_QUADRATURE_NORM: f64 = 0.26;

/// The nodes and weights of 7-point Gauss-Legendre quadrature on `[-1, 1]`. Applied to
/// `∫₀¹ X (I + t X)⁻¹ dt`, it is the Padé approximant of degree 7.
const QUADRATURE: [[f64; 2]; 7] = [
    [-0.949_107_912_342_758_5, 0.129_484_966_168_869_7],
    [-0.741_531_185_599_394_5, 0.279_705_391_489_276_64],
    [-0.405_845_151_377_397_2, 0.381_830_050_505_118_9],
    [0.0, 0.417_959_183_673_469_4],
    [0.405_845_151_377_397_2, 0.381_830_050_505_118_9],
    [0.741_531_185_599_394_5, 0.279_705_391_489_276_64],
    [0.949_107_912_342_758_5, 0.129_484_966_168_869_7],
];

/// What the logarithm and the square root need to know of their operand.
pub(super) struct RootProblem<'a> {
    /// The operand times `2^shift`.
    pub(super) matrix: &'a Square,
    pub(super) shift: i32,
    /// The squared uncertainty of each entry of `matrix`.
    pub(super) entry_variances: &'a [f64],
    /// The relative uncertainty from which `entry_variances` follow.
    pub(super) tolerance: f64,
    /// Whether the slice belongs to a real tensor.
    pub(super) is_real: bool,
}

/// The position of an eigenvalue relative to the branch cut, to within rounding errors.
#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Zero,
    /// On the negative real axis, where the argument is taken as π.
    Negative,
    Regular,
}

impl RootProblem<'_> {
    /// The square root of `self.matrix`.
    pub(super) fn compute_square_root(&self) -> Result<Square, Failure> {
        let (mut schur, mut branches) = self.decompose("real principal square root")?;
        let size = self.matrix.size;
        // The recurrence cannot couple two zero eigenvalues, so they must form a trailing block.
        let mut rank = 0;
        for index in 0..size {
            if branches[index] != Branch::Zero {
                (rank..index).rev().for_each(|index| schur.swap_eigenvalues(index));
                branches.swap(rank, index);
                rank += 1;
            }
        }
        if size - rank > 1 {
            self.ensure_semisimple(&schur, rank)?;
        }
        let mut root = schur.triangle.clone();
        root.values[rank * size..].fill(Complex64::ZERO);
        take_triangular_root(&mut root, &branches[..rank]);
        Ok(schur.transform_back(&root))
    }

    /// The logarithm of the unscaled operand.
    pub(super) fn compute_logarithm(&self) -> Result<Square, Failure> {
        let (schur, branches) = self.decompose("real principal logarithm")?;
        if branches.contains(&Branch::Zero) {
            return Err(Failure::Singular);
        }
        let size = self.matrix.size;
        let identity = Square::from_scalar(size, 1.0);
        let regular_branches = vec![Branch::Regular; size];
        let mut root = schur.triangle.clone();
        let mut root_count = 0;
        let difference = loop {
            let mut difference = root.clone();
            difference.add_scaled(-1.0, &identity);
            // Each root about halves the difference. The caller reports a non-finite one as overflow.
            let norm = difference.compute_norm();
            if norm <= MAX_QUADRATURE_NORM || !norm.is_finite() {
                break difference;
            }
            take_triangular_root(
                &mut root,
                if root_count == 0 { &branches } else { &regular_branches },
            );
            root_count += 1;
        };
        let mut logarithm = integrate_logarithm(&difference);
        logarithm.values.iter_mut().for_each(|value| *value = shift_complex(*value, root_count));
        // The diagonal of `difference` has lost digits to cancellation.
        for (index, &branch) in branches.iter().enumerate() {
            let eigenvalue = schur.get_eigenvalue(index);
            let value = match branch {
                Branch::Negative => (-eigenvalue).ln() + Complex64::new(0.0, PI),
                _ => eigenvalue.ln(),
            };
            logarithm[[index; 2]] = value - f64::from(self.shift) * LN_2;
        }
        Ok(schur.transform_back(&logarithm))
    }

    /// Returns the Schur form and the branch of each eigenvalue, or an error that names `function`
    /// if a real tensor has a negative eigenvalue.
    fn decompose(&self, function: &'static str) -> Result<(Schur, Vec<Branch>), Failure> {
        let schur = Schur::new(self.matrix.clone())?;
        let uncertainty = Uncertainty::new(self.matrix, &schur, self.entry_variances);
        let classify_eigenvalue = |index| {
            let eigenvalue = schur.get_eigenvalue(index);
            if uncertainty.can_reach(&schur, index, 0.0) {
                Ok(Branch::Zero)
            } else if eigenvalue.re >= 0.0 || !uncertainty.can_reach(&schur, index, eigenvalue.re) {
                Ok(Branch::Regular)
            } else if self.is_real {
                let value = shift_complex(eigenvalue, -self.shift).re;
                let reason = format!(
                    "its eigenvalue {value:.3e} is negative, so convert the tensor to a complex type"
                );
                Err(Failure::Undefined { function, reason })
            } else {
                Ok(Branch::Negative)
            }
        };
        let branches = (0..self.matrix.size).map(classify_eigenvalue).collect::<Result<_, _>>()?;
        Ok((schur, branches))
    }

    /// Returns an error unless the block of zero eigenvalues, from index `rank` on, is zero.
    fn ensure_semisimple(&self, schur: &Schur, rank: usize) -> Result<(), Failure> {
        let uncertainty = Uncertainty::new(self.matrix, schur, self.entry_variances);
        // An oblique null space amplifies the errors, so a third of the digits may be lost.
        let margin = self.tolerance.cbrt().recip();
        let size = self.matrix.size;
        let mut entries =
            (rank..size).flat_map(|row| (row + 1..size).map(move |column| [row, column]));
        if entries.any(|entry| {
            to_modulus(schur.triangle[entry]) > margin * uncertainty.get_deviation(entry)
        }) {
            let reason = "its eigenvalue 0 is defective to working precision".into();
            return Err(Failure::Undefined { function: "principal square root", reason });
        }
        Ok(())
    }
}

/// Overwrites the first `branches.len()` rows of the upper triangular `matrix` with those of its
/// square root. The other rows must be zero.
fn take_triangular_root(matrix: &mut Square, branches: &[Branch]) {
    let size = matrix.size;
    for (index, &branch) in branches.iter().enumerate().rev() {
        let (row, lower_rows) = matrix.values[index * size..].split_at_mut(size);
        row[index] = match branch {
            Branch::Negative => (-row[index]).sqrt() * Complex64::I,
            _ => row[index].sqrt(),
        };
        for (column, lower_row) in (index + 1..).zip(lower_rows.chunks_exact(size)) {
            let entry = divide(row[column], row[index] + lower_row[column]);
            row[column] = entry;
            add_row(&mut row[column + 1..], -entry, &lower_row[column + 1..]);
        }
    }
}

/// `log(I + difference)` for an upper triangular `difference` of small norm.
fn integrate_logarithm(difference: &Square) -> Square {
    let size = difference.size;
    let mut sum = Square::from_scalar(size, 0.0);
    for [node, weight] in QUADRATURE {
        let node = (node + 1.0) / 2.0;
        // Solve `term * (I + node * difference) = difference` by substitution along each row.
        let mut term = difference.clone();
        for index in 0..size {
            let row = term.row_mut(index);
            for column in index..size {
                let entry = row[column] / (difference[[column; 2]] * node + 1.0);
                row[column] = entry;
                add_row(
                    &mut row[column + 1..],
                    entry * -node,
                    &difference.row(column)[column + 1..],
                );
            }
        }
        sum.add_scaled(weight / 2.0, &term);
    }
    sum
}
