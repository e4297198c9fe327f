//! Adaptive range coding, on `constriction`.
//!
//! [`Coder`] is symmetric: each method takes the value to encode and returns the coded value. So one
//! function describes a part of the format for both directions.

use std::borrow::Borrow;
use std::num::NonZeroU32;

use constriction::UnwrapInfallible;
use constriction::backends::Cursor;
use constriction::stream::model::{DecoderModel, EncoderModel, EntropyModel};
use constriction::stream::queue::{DefaultRangeDecoder, DefaultRangeEncoder};
use constriction::stream::{Decode, Encode};

/// Probabilities are multiples of `2^-PRECISION`.
const PRECISION: usize = 24;
/// The size of an [`AdaptiveModel`]'s alphabet, which is one AVX-512 vector of counts.
pub(super) const SYMBOL_COUNT: usize = 16;
/// The probability mass that adapts. Each symbol has one more unit, so that none is impossible.
const ADAPTIVE_MASS: i32 = (1 << PRECISION) - SYMBOL_COUNT as i32;
/// The weight of the initial distribution, in symbols.
const INITIAL_COUNT: u32 = 12;
/// A model averages over about this many recent symbols.
const MAX_COUNT: u32 = 512;
/// The maximum number of equiprobable bits in one symbol.
const MAX_UNIFORM_BITS: u32 = 16;

/// A distribution over [`SYMBOL_COUNT`] symbols that follows their recent frequencies.
#[derive(Clone)]
pub(super) struct AdaptiveModel {
    /// The mass of the symbols up to and including each one.
    cumulative: [i32; SYMBOL_COUNT],
    count: u32,
}

impl AdaptiveModel {
    /// Starts from the geometric distribution whose mean is `numerator / denominator`.
    pub(super) fn with_mean(numerator: u64, denominator: u64) -> Self {
        let mut tail = ADAPTIVE_MASS as u64;
        let mut cumulative = [ADAPTIVE_MASS; SYMBOL_COUNT];
        for mass in &mut cumulative[..SYMBOL_COUNT - 1] {
            tail = tail * numerator / (numerator + denominator);
            *mass -= tail as i32;
        }
        Self { cumulative, count: INITIAL_COUNT }
    }

    #[inline(always)]
    fn update(&mut self, symbol: u32) {
        let shift = self.count.ilog2();
        self.count = (self.count + 1).min(MAX_COUNT);
        for (index, mass) in (0..).zip(&mut self.cumulative) {
            let target = if index >= symbol { ADAPTIVE_MASS } else { 0 };
            *mass += (target - *mass) >> shift;
        }
    }
}

/// A distribution over the integers from 0, as intervals of `0..2^PRECISION`.
pub(super) trait Intervals {
    /// Returns the start and the length of the interval of `symbol`.
    fn get_interval(&self, symbol: u32) -> [u32; 2];

    /// Returns the symbol whose interval contains `quantile`.
    fn find_symbol(&self, quantile: u32) -> u32;
}

impl Intervals for AdaptiveModel {
    #[inline(always)]
    fn get_interval(&self, symbol: u32) -> [u32; 2] {
        let start = symbol.checked_sub(1).map_or(0, |last| self.cumulative[last as usize]) as u32;
        [start + symbol, self.cumulative[symbol as usize] as u32 - start + 1]
    }

    #[inline(always)]
    fn find_symbol(&self, quantile: u32) -> u32 {
        let ends = self.cumulative.iter().zip(0..);
        ends.map(|(mass, symbol)| u32::from(mass + symbol < quantile as i32)).sum()
    }
}

/// The uniform distribution over this many bits.
struct UniformBits(u32);

impl Intervals for UniformBits {
    #[inline(always)]
    fn get_interval(&self, symbol: u32) -> [u32; 2] {
        [symbol, 1].map(|value| value << (PRECISION as u32 - self.0))
    }

    #[inline(always)]
    fn find_symbol(&self, quantile: u32) -> u32 {
        quantile >> (PRECISION as u32 - self.0)
    }
}

/// [`Intervals`] as a model of `constriction`.
struct IntervalModel<'a, M>(&'a M);

impl<M> EntropyModel<PRECISION> for IntervalModel<'_, M> {
    type Symbol = u32;
    type Probability = u32;
}

impl<M: Intervals> EncoderModel<PRECISION> for IntervalModel<'_, M> {
    #[inline(always)]
    fn left_cumulative_and_probability(
        &self,
        symbol: impl Borrow<u32>,
    ) -> Option<(u32, NonZeroU32)> {
        let [start, length] = self.0.get_interval(*symbol.borrow());
        Some((start, NonZeroU32::new(length)?))
    }
}

impl<M: Intervals> DecoderModel<PRECISION> for IntervalModel<'_, M> {
    #[inline(always)]
    fn quantile_function(&self, quantile: u32) -> (u32, u32, NonZeroU32) {
        let symbol = self.0.find_symbol(quantile);
        let [start, length] = self.0.get_interval(symbol);
        (symbol, start, NonZeroU32::new(length).expect("the interval contains `quantile`"))
    }
}

/// An encoder, which returns its argument, or a decoder, which ignores it.
pub(super) trait Coder {
    fn code_interval(&mut self, model: &impl Intervals, symbol: u32) -> u32;

    /// Codes `symbol` under `model`, and adapts `model` to it.
    #[inline(always)]
    fn code_symbol(&mut self, model: &mut AdaptiveModel, symbol: u32) -> u32 {
        let symbol = self.code_interval(model, symbol);
        model.update(symbol);
        symbol
    }

    /// Codes the low `bit_count` bits of `value`, all equiprobable.
    #[inline(always)]
    fn code_bits(&mut self, value: u64, bit_count: u32) -> u64 {
        let mut result = 0;
        let mut position = 0;
        while position < bit_count {
            let width = (bit_count - position).min(MAX_UNIFORM_BITS);
            let bits = (value >> position) as u32 & ((1 << width) - 1);
            result |= u64::from(self.code_interval(&UniformBits(width), bits)) << position;
            position += width;
        }
        result
    }

    /// Codes `value`, which is below `u64::MAX`, as the exponent and the mantissa of `value + 1`.
    fn code_integer(&mut self, value: u64) -> u64 {
        let successor = value.saturating_add(1);
        let exponent = self.code_bits(successor.ilog2().into(), 6) as u32;
        (1 << exponent | self.code_bits(successor, exponent)) - 1
    }

    fn code_float(&mut self, value: f64) -> f64 {
        f64::from_bits(self.code_bits(value.to_bits(), 64))
    }
}

#[derive(Default)]
pub(super) struct Encoder(DefaultRangeEncoder);

impl Encoder {
    pub(super) fn into_words(self) -> Vec<u32> {
        self.0.into()
    }
}

impl Coder for Encoder {
    #[inline(always)]
    fn code_interval(&mut self, model: &impl Intervals, symbol: u32) -> u32 {
        self.0.encode_symbol(symbol, IntervalModel(model)).expect("no interval is empty");
        symbol
    }
}

/// A decoder. After invalid data it returns zeros, so its caller checks once, at the end.
pub(super) struct Decoder<'a> {
    coder: DefaultRangeDecoder<Cursor<u32, &'a [u32]>>,
    is_valid: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(words: &'a [u32]) -> Self {
        Self {
            coder: DefaultRangeDecoder::from_compressed(words).unwrap_infallible(),
            is_valid: true,
        }
    }

    /// Returns true if all symbols were valid, and they used all of the words.
    pub(super) fn is_complete(&self) -> bool {
        self.is_valid && self.coder.maybe_exhausted()
    }
}

impl Coder for Decoder<'_> {
    #[inline(always)]
    fn code_interval(&mut self, model: &impl Intervals, _: u32) -> u32 {
        self.coder.decode_symbol(IntervalModel(model)).unwrap_or_else(|_| {
            self.is_valid = false;
            0
        })
    }
}
