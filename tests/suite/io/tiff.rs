//! TIFF files, tested against pages that are constructed here from raw tags and samples.

use std::io::Cursor;

use proptest::prelude::*;
use tempfile::tempdir;
use tiff::encoder::compression::{CompressionAlgorithm, Lzw};
use tiff::encoder::{Compression, TiffEncoder, colortype};
use tiff::tags::Tag;
use tubal::FileError;
use tubal::io::{self, Array, Data, ElementType, Output};
use tubal::prelude::*;

use super::{assert_file_error, contains_all};
use crate::support::check_property;

/// A page of `shape` `[H, W]`: 8-bit greyscale in one strip, unless `tags` override that.
struct Page<'a> {
    shape: [u16; 2],
    tags: &'a [(Tag, &'a [u16])],
    chunks: Vec<Vec<u8>>,
}

fn encode_tiff(description: &str, pages: &[Page<'_>]) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut bytes).unwrap();
    for Page { shape: [height, width], tags, chunks } in pages {
        let mut page = encoder.image_directory().unwrap();
        let offsets =
            Vec::from_iter(chunks.iter().map(|chunk| page.write_data(&chunk[..]).unwrap() as u32));
        let byte_counts = Vec::from_iter(chunks.iter().map(|chunk| chunk.len() as u32));
        let (offsets_tag, byte_counts_tag) = match tags.iter().any(|tag| tag.0 == Tag::TileWidth) {
            true => (Tag::TileOffsets, Tag::TileByteCounts),
            false => (Tag::StripOffsets, Tag::StripByteCounts),
        };
        page.write_tag(offsets_tag, &offsets[..]).unwrap();
        page.write_tag(byte_counts_tag, &byte_counts[..]).unwrap();
        page.write_tag(Tag::ImageDescription, description).unwrap();
        let default_tags: [(Tag, &[u16]); 4] = [
            (Tag::ImageLength, &[*height]),
            (Tag::ImageWidth, &[*width]),
            (Tag::BitsPerSample, &[8]),
            (Tag::PhotometricInterpretation, &[1]),
        ];
        default_tags
            .iter()
            .chain(*tags)
            .for_each(|&(tag, values)| page.write_tag(tag, values).unwrap());
        page.finish().unwrap();
    }
    bytes.into_inner()
}

fn encode_constant_pages(description: &str, page_count: u8) -> Vec<u8> {
    let make_page = |level| Page { shape: [1, 2], tags: &[], chunks: vec![vec![level; 2]] };
    encode_tiff(description, &Vec::from_iter((0..page_count).map(make_page)))
}

fn get_axes_and_shape(data: &Data) -> (&str, &[usize]) {
    (data.form.axes.as_ref().unwrap().as_str(), data.array.shape())
}

#[test]
fn planar_lzw_tiles_are_assembled_at_any_image_size() {
    check_property(48, prop::array::uniform2(1..40usize), &|[height, width]| {
        let get_level =
            |[y, x, c]: [usize; 3]| if x < width { (7 * y + 3 * x + 50 * c) as u8 } else { 0 };
        let mut chunks = Vec::new();
        for c in 0..3 {
            for top in (0..height).step_by(16) {
                chunks.extend((0..width).step_by(16).map(|left| {
                    let tile = (0..256)
                        .map(|offset| get_level([top + offset / 16, left + offset % 16, c]));
                    let mut compressed = Vec::new();
                    Lzw.write_to(&mut compressed, &Vec::from_iter(tile)).unwrap();
                    compressed
                }));
            }
        }
        let tags: &[(Tag, &[u16])] = &[
            (Tag::Compression, &[5]),
            (Tag::TileWidth, &[16]),
            (Tag::TileLength, &[16]),
            (Tag::SamplesPerPixel, &[3]),
            (Tag::PlanarConfiguration, &[2]),
            (Tag::PhotometricInterpretation, &[2]),
        ];
        let bytes = encode_tiff("", &[Page { shape: [height as u16, width as u16], tags, chunks }]);
        let actual = io::read_bytes(&bytes).unwrap().array.into_tensor::<f32, 3>().unwrap();
        assert_eq!(actual, Tensor::from_fn([height, width, 3], |index| get_level(index).into()));
    });
}

#[test]
fn palettes_inverted_greys_and_packed_bits_decode_to_display_values() {
    let read = |tags: &[(Tag, &[u16])], byte| {
        let bytes = encode_tiff("", &[Page { shape: [1, 2], tags, chunks: vec![vec![byte]] }]);
        io::read_bytes(&bytes).unwrap().array.as_bytes().to_vec()
    };
    let bits_tag = Tag::BitsPerSample;
    let photometric_tag = Tag::PhotometricInterpretation;
    assert_eq!(read(&[(bits_tag, &[4])], 0x1f), [17, 255]);
    assert_eq!(read(&[(bits_tag, &[1]), (photometric_tag, &[0])], 0x80), [0, 255]);
    let palette = [1, 2, 3, 4, 5, 6].map(|level| level * 257);
    let tags: &[(Tag, &[u16])] =
        &[(bits_tag, &[1]), (photometric_tag, &[3]), (Tag::ColorMap, &palette)];
    assert_eq!(read(tags, 0x80), [2, 4, 6, 1, 3, 5]);
}

#[test]
fn compressed_bigtiff_is_read() {
    let levels = Vec::from_iter((0..600u16).map(|offset| offset * 99));
    let mut bytes = Cursor::new(vec![]);
    let mut encoder = TiffEncoder::new_big(&mut bytes).unwrap().with_compression(Compression::Lzw);
    encoder.write_image::<colortype::Gray16>(30, 20, &levels).unwrap();
    let data = io::read_bytes(bytes.get_ref()).unwrap();
    assert_eq!(get_axes_and_shape(&data), ("yx", &[20, 30][..]));
    assert_eq!(data.array.as_bytes(), bytemuck::cast_slice::<_, u8>(&levels));
}

#[test]
fn image_description_determines_the_axes() {
    let read = |description| io::read_bytes(&encode_constant_pages(description, 6));
    let ome = r#"<OME><Pixels DimensionOrder="XYZCT" SizeZ="3" SizeC="2" SizeT="1"/></OME>"#;
    let cases: [(_, _, &[usize]); 7] = [
        (r#"{"shape": [2, 3, 1, 2]}"#, "tzyx", &[2, 3, 1, 2]),
        (r#"{"shape": [6, 1, 2], "axes": "CYX"}"#, "cyx", &[6, 1, 2]),
        ("", "zyx", &[6, 1, 2]),
        ("ImageJ=1.53\nimages=6\nchannels=2\nslices=3\n", "zcyx", &[3, 2, 1, 2]),
        ("ImageJ=1.53\nimages=6\nframes=6\n", "tyx", &[6, 1, 2]),
        ("ImageJ=1.53\nchannels=2\nslices=3\norder=zct\n", "czyx", &[2, 3, 1, 2]),
        (ome, "czyx", &[2, 3, 1, 2]),
    ];
    for (description, letters, shape) in cases {
        let data = read(description).unwrap();
        assert_eq!(get_axes_and_shape(&data), (letters, shape));
        assert_eq!(data.array.as_bytes(), [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]);
    }
    assert_file_error!(
        read("ImageJ=1.53\nimages=8\n"),
        FileError::Truncated { reason } if reason.contains("8 images")
    );
    assert_file_error!(
        read(r#"{"shape": [8, 1, 2], "truncated": true}"#),
        FileError::Truncated { reason } if reason.contains("8 images")
    );
    assert_file_error!(
        read("ImageJ=1.53\nimages=6\nslices=4\n"),
        FileError::Malformed { reason } if reason.contains("6 images")
    );
}

#[test]
fn contiguous_imagej_stack_is_read_unless_truncated() {
    // The directory comes first, as ImageJ writes it, and its strip is moved to the file's end.
    let mut bytes = encode_constant_pages("ImageJ=1.53\nimages=3\n", 1);
    let entry = [&273u16.to_ne_bytes()[..], &4u16.to_ne_bytes()].concat();
    let offset = bytes.windows(4).position(|window| window == entry).unwrap();
    let end = bytes.len() as u32;
    assert_file_error!(io::read_bytes(&bytes), FileError::Truncated { .. });
    bytes[offset + 8..offset + 12].copy_from_slice(&end.to_ne_bytes());
    bytes.extend([1, 2, 3, 4, 5, 6]);
    assert_eq!(io::read_bytes(&bytes).unwrap().array.as_bytes(), [1, 2, 3, 4, 5, 6]);
    assert_file_error!(io::read_bytes(&bytes[..bytes.len() - 1]), FileError::Truncated { .. });
}

#[test]
fn mismatched_pages_and_invalid_sizes_are_rejected() {
    let make_page = |shape| Page { shape, tags: &[], chunks: vec![vec![0; 4]] };
    assert_file_error!(
        io::read_bytes(&encode_tiff("", &[make_page([2, 2]), make_page([1, 4])])),
        FileError::Unsupported { feature, .. } if feature.contains("page 2")
    );
    assert_file_error!(
        io::read_bytes(&encode_tiff("", &[make_page([60_000; 2])])),
        FileError::Truncated { reason } if contains_all(reason, &["declares", "60000"])
    );
    let complete_file = encode_constant_pages("", 2);
    (0..complete_file.len())
        .for_each(|end| assert!(io::read_bytes(&complete_file[..end]).is_err(), "cut at {end}"));
}

#[test]
fn stack_of_each_element_type_round_trips() {
    use ElementType::*;
    let types = prop::sample::select(vec![U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64]);
    let letters = prop::sample::select(vec!["zcyx", "tzyx", "tyxc", "zyxc"]);
    check_property(48, (prop::array::uniform4(2..6usize), types, letters), &|(
        shape,
        element,
        letters,
    )| {
        let array = Array::from(Tensor::<f64, 4>::random(shape, 0) * 50.0).cast(element).unwrap();
        let mut data = Data::from(array);
        let directory = tempdir().unwrap();
        data.form.axes = Some(letters.parse().unwrap());
        let path = directory.path().join("a.TIF");
        Output::new(&path).unwrap().write(data.clone()).unwrap();
        assert_eq!(io::read(&path).unwrap(), data);
    });
}

#[test]
fn arrays_that_tifffile_stored_as_rgb_keep_their_shape() {
    let read = |shape: &str, tags: &[(Tag, &[u16])], chunks: Vec<Vec<u8>>, pages| {
        let make_page = |_| Page { shape: [1, 2], tags, chunks: chunks.clone() };
        let bytes = encode_tiff(
            &format!(r#"{{"shape": [{shape}]}}"#),
            &Vec::from_iter((0..pages).map(make_page)),
        );
        io::read_bytes(&bytes).unwrap()
    };
    let bits_tag = Tag::BitsPerSample;
    let photometric_tag = Tag::PhotometricInterpretation;
    let make_rgba_tags = |tag, values| -> [(Tag, &[u16]); 4] {
        [
            (Tag::SamplesPerPixel, &[4]),
            (photometric_tag, &[2]),
            (Tag::ExtraSamples, &[2]),
            (tag, values),
        ]
    };
    let levels = Vec::from_iter(0..16);
    let planar = make_rgba_tags(Tag::PlanarConfiguration, &[2]);
    let planes = Vec::from_iter(levels[..8].chunks(2).map(<[u8]>::to_vec));

    let frames = read("4, 1, 2", &planar, planes.clone(), 1);
    assert_eq!(
        (get_axes_and_shape(&frames), frames.array.as_bytes()),
        (("zyx", &[4, 1, 2][..]), &levels[..8])
    );
    let rgb: &[(Tag, &[u16])] =
        &[(Tag::SamplesPerPixel, &[3]), (photometric_tag, &[2]), (Tag::PlanarConfiguration, &[2])];
    let colours = read("3, 1, 2", rgb, planes[..3].to_vec(), 1);
    assert_eq!(
        (get_axes_and_shape(&colours), colours.array.as_bytes()),
        (("cyx", &[3, 1, 2][..]), &levels[..6])
    );
    assert_eq!(
        get_axes_and_shape(&read("2, 3, 1, 2", rgb, planes[..3].to_vec(), 2)),
        ("zcyx", &[2, 3, 1, 2][..])
    );
    assert_eq!(
        get_axes_and_shape(&read("2, 4, 1, 2", &planar, planes, 2)),
        ("tzyx", &[2, 4, 1, 2][..])
    );
    let bands = read("1, 2, 4", &make_rgba_tags(bits_tag, &[16]), vec![levels.clone()], 1);
    assert_eq!(
        (get_axes_and_shape(&bands), bands.array.as_bytes()),
        (("yxc", &[1, 2, 4][..]), &levels[..])
    );
    let rgba = read("1, 2, 4", &make_rgba_tags(bits_tag, &[8]), vec![levels[..8].to_vec()], 1);
    assert_eq!(rgba.form.alpha.unwrap().as_bytes(), [3, 7]);
    let bilevel = read("1, 2", &[(bits_tag, &[1]), (photometric_tag, &[0])], vec![vec![0x80]], 1);
    assert_eq!(bilevel.array.as_bytes(), [255, 0]);
}
