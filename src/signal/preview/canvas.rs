//! An RGB image with rectangles and text.

use std::ops::Range;

use crate::tensor::Tensor;

pub(super) type Colour = [f32; 3];

pub(super) const BLACK: Colour = [0.0; 3];

/// The side in pixels of a dot of a glyph.
const DOT_LEN: usize = 2;
const GLYPH_COLUMN_COUNT: usize = 5;
/// The height of text, and the distance between its characters, in pixels.
pub(super) const TEXT_HEIGHT: usize = 7 * DOT_LEN;
pub(super) const CHARACTER_WIDTH: usize = (GLYPH_COLUMN_COUNT + 1) * DOT_LEN;

/// The seven rows of each character that labels use. The highest of five bits is the left dot.
const GLYPHS: [(char, [u8; 7]); 25] = [
    ('0', [14, 17, 17, 17, 17, 17, 14]),
    ('1', [4, 12, 4, 4, 4, 4, 14]),
    ('2', [14, 17, 1, 2, 4, 8, 31]),
    ('3', [30, 1, 1, 14, 1, 1, 30]),
    ('4', [2, 6, 10, 18, 31, 2, 2]),
    ('5', [31, 16, 30, 1, 1, 17, 14]),
    ('6', [6, 8, 16, 30, 17, 17, 14]),
    ('7', [31, 1, 2, 4, 8, 8, 8]),
    ('8', [14, 17, 17, 14, 17, 17, 14]),
    ('9', [14, 17, 17, 15, 1, 2, 12]),
    ('.', [0, 0, 0, 0, 0, 12, 12]),
    (':', [0, 12, 12, 0, 12, 12, 0]),
    ('-', [0, 0, 0, 31, 0, 0, 0]),
    ('±', [4, 4, 31, 4, 4, 0, 31]),
    ('a', [0, 0, 14, 1, 15, 17, 15]),
    ('c', [0, 0, 14, 16, 16, 17, 14]),
    ('d', [1, 1, 15, 17, 17, 17, 15]),
    ('e', [0, 0, 14, 17, 31, 16, 14]),
    ('h', [16, 16, 22, 25, 17, 17, 17]),
    ('l', [12, 4, 4, 4, 4, 4, 14]),
    ('m', [0, 0, 26, 21, 21, 21, 21]),
    ('n', [0, 0, 22, 25, 17, 17, 17]),
    ('p', [0, 0, 30, 17, 30, 16, 16]),
    ('s', [0, 0, 15, 16, 14, 1, 30]),
    ('u', [0, 0, 17, 17, 17, 19, 13]),
];

/// `[height, width, 3]`. Drawing outside it has no effect.
pub(super) struct Canvas(pub Tensor<f32, 3>);

impl Canvas {
    /// Creates a white image.
    pub fn new(height: usize, width: usize) -> Self {
        Self(Tensor::from_fn([height, width, 3], |_| 1.0))
    }

    pub fn fill_rectangle(&mut self, rows: Range<usize>, columns: Range<usize>, colour: Colour) {
        let [height, width, _] = self.0.shape();
        for y in rows.start..rows.end.min(height) {
            for x in columns.start..columns.end.min(width) {
                (0..3).for_each(|channel| self.0[[y, x, channel]] = colour[channel]);
            }
        }
    }

    /// Draws `text` in black. A character without a glyph is a space.
    pub fn draw_text(&mut self, top: usize, left: usize, text: &str) {
        for (index, character) in text.chars().enumerate() {
            let glyph = GLYPHS.iter().find(|entry| entry.0 == character);
            for (row, bits) in glyph.map_or([0; 7], |entry| entry.1).into_iter().enumerate() {
                for column in (0..GLYPH_COLUMN_COUNT).filter(|column| bits & (16 >> column) != 0) {
                    let y = top + row * DOT_LEN;
                    let x = left + index * CHARACTER_WIDTH + column * DOT_LEN;
                    self.fill_rectangle(y..y + DOT_LEN, x..x + DOT_LEN, BLACK);
                }
            }
        }
    }
}

pub(super) fn measure_text(text: &str) -> usize {
    text.chars().count() * CHARACTER_WIDTH
}
