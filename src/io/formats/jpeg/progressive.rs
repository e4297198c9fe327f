//! Checks that each scan of a progressive JPEG holds exactly its blocks (ITU-T T.81, annex G).
//!
//! Even in strict mode, zune-jpeg 0.5 pads a progressive scan that ends early and skips what is
//! left of one that ends late. This parses the Huffman codes without computing coefficients.

/// Markers, by the byte that follows 0xff.
const PROGRESSIVE_FRAME: u8 = 0xc2;
const HUFFMAN_TABLES: u8 = 0xc4;
const END_OF_IMAGE: u8 = 0xd9;
const START_OF_SCAN: u8 = 0xda;
const RESTART_INTERVAL: u8 = 0xdd;

/// Returns false if the JPEG file `bytes` is progressive, and a scan has too few or too many codes.
pub(super) fn has_consistent_scans(bytes: &[u8]) -> bool {
    Frame::default().check_segments(bytes).is_some()
}

/// The parser's state. Its methods return `None` for inconsistent data.
#[derive(Default)]
struct Frame<'a> {
    components: Vec<Component>,
    /// The number of minimum coded units (MCUs) in an interleaved scan.
    mcu_count: usize,
    /// By class (DC, AC) and index: the number of codes of each length from 1 to 16, then the
    /// symbols.
    tables: [[&'a [u8]; 4]; 2],
    /// The MCUs between restart markers, or 0 if there are none.
    restart_interval: usize,
}

struct Component {
    id: u8,
    blocks_per_mcu: usize,
    /// For each block, bit `k` is set once coefficient `k` in zigzag order is non-zero.
    non_zero_masks: Vec<u64>,
}

impl<'a> Frame<'a> {
    fn check_segments(&mut self, mut bytes: &'a [u8]) -> Option<()> {
        loop {
            let (skipped, from_marker) = bytes.split_at(find_marker(bytes)?);
            // Entropy-coded data outside a scan means that a missing byte range included the scan's
            // header.
            if !self.components.is_empty() && !is_padding(skipped) {
                return None;
            }
            let marker = from_marker[1];
            let rest = &from_marker[2..];
            match marker {
                END_OF_IMAGE => return Some(()),
                // Standalone markers have no length field.
                0x01 | 0xd0..=0xd8 => bytes = rest,
                _ => {
                    let segment = rest.get(2..read_u16(rest)?)?;
                    bytes = &rest[2 + segment.len()..];
                    match marker {
                        PROGRESSIVE_FRAME => self.read_frame_header(segment)?,
                        HUFFMAN_TABLES => self.read_tables(segment)?,
                        RESTART_INTERVAL => self.restart_interval = read_u16(segment)?,
                        START_OF_SCAN if self.components.is_empty() => return Some(()),
                        START_OF_SCAN => bytes = self.check_scan(segment, bytes)?,
                        _ => {}
                    }
                }
            }
        }
    }

    fn read_frame_header(&mut self, segment: &[u8]) -> Option<()> {
        let size = [read_u16(segment.get(3..)?)?, read_u16(segment.get(1..)?)?];
        let components = segment.get(6..)?.as_chunks::<3>().0;
        let factors = Vec::from_iter(components.iter().map(|entry| split_nibbles(entry[1])));
        let mcu_size =
            [0, 1].map(|axis| 8 * factors.iter().fold(1, |max, factor| factor[axis].max(max)));
        let count_blocks = |factor: [usize; 2]| -> usize {
            (0..2).map(|axis| (size[axis] * factor[axis]).div_ceil(mcu_size[axis])).product()
        };
        self.mcu_count = count_blocks([1, 1]);
        let make_component = |(entry, &factor): (&[u8; 3], &[usize; 2])| Component {
            id: entry[0],
            blocks_per_mcu: factor[0] * factor[1],
            non_zero_masks: vec![0; count_blocks(factor)],
        };
        self.components = components.iter().zip(&factors).map(make_component).collect();
        Some(())
    }

    fn read_tables(&mut self, mut segment: &'a [u8]) -> Option<()> {
        while let [selector, rest @ ..] = segment {
            let symbol_count: usize = rest.get(..16)?.iter().copied().map(usize::from).sum();
            let [class, index] = split_nibbles(*selector);
            let table = self.tables.get_mut(class)?.get_mut(index)?;
            (*table, segment) = rest.split_at_checked(16 + symbol_count)?;
        }
        Some(())
    }

    /// Checks the scan with this `header` at the start of `bytes`, and returns the bytes after it.
    fn check_scan(&mut self, header: &[u8], mut bytes: &'a [u8]) -> Option<&'a [u8]> {
        let [_, ref selectors @ .., first, last @ ..64, approximation] = *header else {
            return None;
        };
        let band = [first, last].map(usize::from);
        let is_refinement = approximation >> 4 != 0;
        // Each component's index, and the table that it uses.
        let mut members = Vec::new();
        for &[id, table_indices] in selectors.as_chunks().0 {
            let class = usize::from(first > 0);
            let table = *self.tables[class].get(split_nibbles(table_indices)[class])?;
            members.push((self.components.iter().position(|entry| entry.id == id)?, table));
        }
        let is_interleaved = members.len() > 1;
        let first_member = members.first()?.0;
        let mcu_count = match is_interleaved {
            true => self.mcu_count,
            false => self.components[first_member].non_zero_masks.len(),
        };
        let interval = if self.restart_interval > 0 { self.restart_interval } else { mcu_count };
        for start in (0..mcu_count).step_by(interval.max(1)) {
            if start > 0 {
                bytes = bytes.strip_prefix(&[0xff, 0xd0 + ((start / interval - 1) % 8) as u8])?;
            }
            let (codes, rest) = bytes.split_at(find_marker(bytes)?);
            let mut reader = CodeReader::new(codes);
            for mcu in start..mcu_count.min(start + interval) {
                for &(index, table) in &members {
                    let component = &mut self.components[index];
                    if first > 0 {
                        let mask = component.non_zero_masks.get_mut(mcu)?;
                        reader.skip_ac_band(table, band, is_refinement, mask)?;
                        continue;
                    }
                    for _ in 0..if is_interleaved { component.blocks_per_mcu } else { 1 } {
                        let bit_count =
                            if is_refinement { 1 } else { reader.read_symbol(table)? };
                        reader.position += usize::from(bit_count);
                    }
                }
            }
            bytes = reader.is_at_end().then_some(rest)?;
        }
        Some(bytes)
    }
}

/// The entropy-coded data between two markers.
struct CodeReader {
    bytes: Vec<u8>,
    /// In bits.
    position: usize,
    /// The remaining blocks of an end-of-band run, which have no new non-zero coefficient.
    eob_run: usize,
}

impl CodeReader {
    /// Removes the zero that follows each 0xff in `stuffed_bytes`.
    fn new(stuffed_bytes: &[u8]) -> Self {
        let mut previous = 0;
        let is_data = |&byte: &u8| std::mem::replace(&mut previous, byte) != 0xff;
        let bytes = stuffed_bytes.iter().copied().filter(is_data).collect();
        Self { bytes, position: 0, eob_run: 0 }
    }

    /// Returns true if no bit was read past the end, and at most padding remains.
    fn is_at_end(&self) -> bool {
        self.bytes.get(self.position.div_ceil(8)..).is_some_and(is_padding)
    }

    fn read_bit(&mut self) -> Option<usize> {
        let bit = self.bytes.get(self.position / 8)? >> (7 - self.position % 8) & 1;
        self.position += 1;
        Some(bit.into())
    }

    /// Decodes one canonical Huffman code.
    fn read_symbol(&mut self, table: &[u8]) -> Option<u8> {
        let (counts, mut symbols) = table.split_at_checked(16)?;
        // Relative to the first code of the current length.
        let mut code = 0;
        for count in counts.iter().copied().map(usize::from) {
            code = 2 * code + self.read_bit()?;
            if code < count {
                return Some(symbols[code]);
            }
            (code, symbols) = (code - count, &symbols[count..]);
        }
        None
    }

    /// Skips coefficients `first..=last` of one block, and updates its `non_zero_mask`.
    fn skip_ac_band(
        &mut self,
        table: &[u8],
        [first, last]: [usize; 2],
        is_refinement: bool,
        non_zero_mask: &mut u64,
    ) -> Option<()> {
        // A refinement has one correction bit for each coefficient that is already non-zero.
        let corrected_mask = if is_refinement { *non_zero_mask } else { 0 };
        let mut index = first;
        while self.eob_run == 0 && index <= last {
            let [mut zero_run, bit_count] = split_nibbles(self.read_symbol(table)?);
            if bit_count == 0 && zero_run < 15 {
                self.eob_run =
                    (0..zero_run).try_fold(1, |run, _| Some(2 * run + self.read_bit()?))?;
                break;
            }
            self.position += bit_count;
            while index <= last {
                match (corrected_mask >> index & 1, zero_run) {
                    (1, _) => self.position += 1,
                    (_, 0) => break,
                    _ => zero_run -= 1,
                }
                index += 1;
            }
            if bit_count > 0 {
                *non_zero_mask |= (index <= last).then(|| 1 << index)?;
            }
            index += 1;
        }
        if self.eob_run > 0 {
            let remaining_mask = (u64::MAX >> (63 - last)) & (u64::MAX.unbounded_shl(index as u32));
            self.position += (corrected_mask & remaining_mask).count_ones() as usize;
            self.eob_run -= 1;
        }
        Some(())
    }
}

/// Returns the offset of the first marker. 0xff followed by 0 is data, and followed by 0xff is
/// padding.
fn find_marker(bytes: &[u8]) -> Option<usize> {
    bytes.windows(2).position(|pair| matches!(pair, [0xff, 1..=0xfe]))
}

fn is_padding(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| matches!(byte, 0 | 0xff))
}

fn read_u16(bytes: &[u8]) -> Option<usize> {
    Some(u16::from_be_bytes(*bytes.first_chunk()?).into())
}

fn split_nibbles(byte: u8) -> [usize; 2] {
    [byte >> 4, byte & 15].map(usize::from)
}
