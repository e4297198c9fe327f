//! Detection of common unsupported formats, each with a command that converts it.

use crate::FileError;
use crate::io::Format;

pub(in crate::io) const RESAVE_MAT_HINT: &str =
    "load it in MATLAB or Octave, and save('out.mat', '-v7')";
pub(in crate::io) const HDF5_HINT: &str = "numpy.save('out.npy', h5py.File(path)['name'])";
/// With these options ffmpeg writes Y4M from any pixel format, using the BT.601 matrix that the
/// reader assumes.
pub(in crate::io) const VIDEO_HINT: &str =
    "ffmpeg -i IN -vf scale=out_color_matrix=bt601 -pix_fmt yuv444p16le -strict -1 out.y4m";
pub(in crate::io) const ANIMATION_HINT: &str = "mkdir frames && ffmpeg -i IN frames/%04d.png";
pub(in crate::io) const IMAGE_HINT: &str = "ffmpeg -i IN out.png";
const DICOM_HINT: &str = "numpy.save('out.npy', pydicom.dcmread(path).pixel_array)";
/// The table keeps the channel names, and its column of times the sample rate.
const RECORDING_HINT: &str =
    "raw = mne.io.read_raw(path); raw.to_data_frame().to_csv('out.csv', index=False)";
pub(in crate::io) const AUDIO_HINT: &str = "ffmpeg -i IN -c:a pcm_f32le out.wav";
const TABLE_HINT: &str = "numpy.save('out.npy', numpy.loadtxt(path, delimiter=',', skiprows=0))";
const PICKLE_HINT: &str = "if you trust it, numpy.save('out.npy', pickle.load(open(path, 'rb')))";

const OCTAVE_MAGIC: &[u8] = b"# Created by Octave";
const EDF_MAGIC: &[u8] = b"0       ";
/// The length in bytes of the part of an EDF header that precedes its signals.
#[cfg(feature = "recordings")]
const EDF_HEADER_LEN: usize = 256;

/// The magic bytes at `offset` that identify a format, and the command that converts it.
struct Signature {
    offset: usize,
    magic: &'static [u8],
    description: &'static str,
    advice: &'static str,
}

impl Signature {
    const fn new(
        offset: usize,
        magic: &'static [u8],
        description: &'static str,
        advice: &'static str,
    ) -> Self {
        Self { offset, magic, description, advice }
    }
}

/// The signatures of unsupported formats. The first match applies.
const SIGNATURES: &[Signature] = &[
    Signature::new(0, b"\x89HDF", "an HDF5 file", HDF5_HINT),
    Signature::new(0, OCTAVE_MAGIC, "Octave's text format", RESAVE_MAT_HINT),
    Signature::new(0, EDF_MAGIC, "an EDF recording", RECORDING_HINT),
    Signature::new(0, b"\xffBIOSEMI", "a BDF recording", RECORDING_HINT),
    Signature::new(0, b"RIFX", "a big-endian WAV recording", AUDIO_HINT),
    Signature::new(0, b"riff\x2e\x91", "a Wave64 recording", AUDIO_HINT),
    Signature::new(8, b"AIF", "an AIFF recording", AUDIO_HINT),
    Signature::new(0, b"fLaC", "a FLAC recording", AUDIO_HINT),
    Signature::new(0, b"OggS", "an Ogg recording", AUDIO_HINT),
    Signature::new(0, b"ID3", "an MP3 recording", AUDIO_HINT),
    Signature::new(0, b"\xd0\xcf\x11\xe0", "an XLS workbook", "save the sheet as CSV"),
    Signature::new(
        8,
        b"WAVE",
        "a WAV recording",
        "numpy.save('out.npy', scipy.io.wavfile.read(path)[1])",
    ),
    Signature::new(128, b"DICM", "a DICOM file", DICOM_HINT),
    Signature::new(
        344,
        b"n+1\0",
        "a NIfTI file",
        "numpy.save('out.npy', nibabel.load(path).get_fdata())",
    ),
    Signature::new(0, b"\x1f\x8b", "a gzip file", "gunzip -k IN"),
    Signature::new(4, b"ftyphei", "a HEIF image", IMAGE_HINT),
    Signature::new(4, b"ftypavif", "an AVIF image", IMAGE_HINT),
    Signature::new(8, b"WEBP", "a WebP image", IMAGE_HINT),
    Signature::new(0, b"GIF8", "a GIF image", ANIMATION_HINT),
    Signature::new(4, b"ftyp", "an MP4 or QuickTime video", VIDEO_HINT),
    Signature::new(8, b"AVI ", "an AVI video", VIDEO_HINT),
    Signature::new(0, b"\x1a\x45\xdf\xa3", "a Matroska or WebM video", VIDEO_HINT),
];

/// Returns the error for a file whose first bytes are `prefix`: its format, if known, and
/// how to convert it.
pub(in crate::io) fn make_format_error(prefix: &[u8]) -> FileError {
    let supported = Format::list_extensions(|_| true);
    let (description, advice) = match (identify_format(prefix), prefix) {
        (Some(identified), _) => identified,
        (_, []) => {
            return FileError::malformed(format!("the file is empty: tubal reads {supported}"));
        }
        (_, [0x80, 2..=5, ..]) => ("a Python pickle", PICKLE_HINT),
        _ if is_mat_4(prefix) => ("a MAT file of version 4", RESAVE_MAT_HINT),
        _ if is_text(prefix) => ("CSV or other text", TABLE_HINT),
        (_, [b'B', b'M', ..]) => ("a BMP image", IMAGE_HINT),
        _ => return FileError::UnknownFormat { supported },
    };
    FileError::unsupported(format!("{description} (tubal reads {supported})"), advice)
}

/// Returns true if `prefix`, the first bytes of a file, identifies an unsupported image format.
#[cfg(feature = "images")]
pub(in crate::io) fn is_image(prefix: &[u8]) -> bool {
    identify_format(prefix)
        .is_some_and(|(_, advice)| [IMAGE_HINT, ANIMATION_HINT, DICOM_HINT].contains(&advice))
}

/// Returns the description and the conversion command of the entry of `SIGNATURES` that matches
/// `prefix`.
fn identify_format(prefix: &[u8]) -> Option<(&'static str, &'static str)> {
    let entry = SIGNATURES.iter().find(|Signature { offset, magic, .. }| {
        prefix.get(*offset..).is_some_and(|rest| rest.starts_with(magic))
    });
    entry.map(|&Signature { description, advice, .. }| (description, advice))
}

/// Returns true if `prefix` starts a text file that may be a table.
#[cfg(feature = "recordings")]
pub(super) fn is_plain_text(prefix: &[u8]) -> bool {
    // An EDF header is text too, but it has no line break.
    let is_edf = prefix.starts_with(EDF_MAGIC)
        && !prefix.iter().take(EDF_HEADER_LEN).any(|byte| matches!(byte, b'\n' | b'\r'));
    !prefix.is_empty() && is_text(prefix) && !is_edf && !prefix.starts_with(OCTAVE_MAGIC)
}

fn is_text(prefix: &[u8]) -> bool {
    let is_utf_16 = matches!(prefix, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    // DOS programs end a text file with the byte 0x1a.
    let text = prefix.strip_suffix(b"\x1a").unwrap_or(prefix);
    is_utf_16 || text.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

/// MAT version 4 has no magic bytes. It starts with five words: the type, two dimensions, the
/// complex flag and the name length.
fn is_mat_4(prefix: &[u8]) -> bool {
    let Some(words) = prefix.as_chunks().0.first_chunk::<5>() else { return false };
    [words.map(u32::from_le_bytes), words.map(u32::from_be_bytes)]
        .iter()
        .any(|words| matches!(words, [0..=52 | 1000..=1052, _, _, 0 | 1, 2..=64]))
}
