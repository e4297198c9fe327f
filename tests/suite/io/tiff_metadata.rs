//! TIFF metadata that affects the decoded values: extensions, OME-XML, ImageJ and GDAL_NODATA.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::{ExtendedColorType, ImageEncoder};
use tempfile::tempdir;
use tiff::decoder::Decoder;
use tiff::encoder::{DirectoryEncoder, Rational, TiffEncoder, TiffKindStandard};
use tiff::tags::Tag;
use tubal::io::{self, Array, Data, ElementType, Length};
use tubal::prelude::*;
use tubal::{Error, FileError};

use super::{assert_file_error, contains_all};
use crate::support::assert_error;

type Directory<'a, 'b> = DirectoryEncoder<'a, &'b mut Cursor<Vec<u8>>, TiffKindStandard>;

pub fn make_array(shape: &[usize], element: ElementType, values: &[f64]) -> Array {
    let row = Array::from(Tensor::from_vec([values.len()], values.to_vec()).unwrap());
    row.reshape(shape).unwrap().cast(element).unwrap()
}

/// An array of the values 0, 1, 2... modulo 251.
pub fn make_ramp(shape: &[usize], element: ElementType) -> Array {
    let values = (0..shape.iter().product()).map(|offset: usize| (offset % 251) as f64);
    make_array(shape, element, &Vec::from_iter(values))
}

/// Encodes `[pages, H, W]` as greyscale pages. `add_tags` gets each page's index and directory.
pub fn encode_pages(array: &Array, add_tags: &dyn Fn(usize, &mut Directory<'_, '_>)) -> Vec<u8> {
    let (&[page_count, height, width], element) = (array.shape(), array.element()) else {
        panic!("expected [pages, H, W], got {array:?}")
    };
    let sample_format = element.integers().map_or(3u16, |[min, _]| 1 + u16::from(min < 0.0));
    let mut file = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut file).unwrap();
    for (index, bytes) in array.as_bytes().chunks(array.as_bytes().len() / page_count).enumerate() {
        let mut page = encoder.image_directory().unwrap();
        let offset = page.write_data(bytes).unwrap();
        page.write_tag(Tag::StripOffsets, offset as u32).unwrap();
        page.write_tag(Tag::StripByteCounts, bytes.len() as u32).unwrap();
        page.write_tag(Tag::ImageLength, height as u32).unwrap();
        page.write_tag(Tag::ImageWidth, width as u32).unwrap();
        page.write_tag(Tag::BitsPerSample, 8 * element.size() as u16).unwrap();
        page.write_tag(Tag::SampleFormat, sample_format).unwrap();
        page.write_tag(Tag::PhotometricInterpretation, 1u16).unwrap();
        add_tags(index, &mut page);
        page.finish().unwrap();
    }
    file.into_inner()
}

pub fn encode_with_text(array: &Array, tag: Tag, text: &str) -> Vec<u8> {
    encode_pages(array, &|_, page| page.write_tag(tag, text).unwrap())
}

fn read_with_description(array: &Array, description: &str) -> tubal::Result<Data> {
    io::read_bytes(&encode_with_text(array, Tag::ImageDescription, description))
}

fn format_ome_image(channel_count: usize, slice_count: usize, children: &str) -> String {
    let sizes = format!(r#"SizeC="{channel_count}" SizeZ="{slice_count}" SizeT="1""#);
    format!(r#"<Image><Pixels DimensionOrder="XYCZT" {sizes}>{children}</Pixels></Image>"#)
}

#[test]
fn volumes_and_metamorph_stacks_are_rejected() {
    let plane = make_ramp(&[1, 2, 2], ElementType::U8);
    let read = |code, values: &[u32]| {
        let tag = Tag::Unknown(code);
        io::read_bytes(&encode_pages(&plane, &|_, page| page.write_tag(tag, values).unwrap()))
    };
    assert_file_error!(
        read(32997, &[3]),
        FileError::Unsupported { feature, conversion }
            if feature.contains("ImageDepth 3") && conversion.contains("tifffile")
    );
    assert_file_error!(
        read(33629, &[0; 5]),
        FileError::Unsupported { feature, conversion }
            if feature.contains("MetaMorph stack (5 planes)") && conversion.contains("tifffile")
    );
    for code in [32997, 33629] {
        assert_eq!(read(code, &[1]).unwrap().array.as_bytes(), plane.as_bytes());
    }
    let strip_per_plane = encode_pages(&plane, &|_, page| {
        page.write_tag(Tag::Unknown(32997), 2u32).unwrap();
        page.write_tag(Tag::StripOffsets, &[8u32, 8][..]).unwrap();
        page.write_tag(Tag::StripByteCounts, &[4u32, 4][..]).unwrap();
    });
    assert_file_error!(
        io::read_bytes(&strip_per_plane),
        FileError::Unsupported { feature, conversion }
            if feature.contains("ImageDepth") && conversion.contains("tifffile")
    );
}

#[test]
fn ome_tiff_data_orders_the_planes() {
    let pages = make_ramp(&[6, 1, 1], ElementType::U8);
    let read = |children: &str| {
        read_with_description(
            &pages,
            &format!(r#"<OME UUID="a">{}</OME>"#, format_ome_image(2, 3, children)),
        )
    };
    let by_channel = String::from_iter((0..6).map(|ifd| {
        let position = format!(r#"FirstC="{}" FirstZ="{}""#, ifd / 3, ifd % 3);
        format!(r#"<TiffData IFD="{ifd}" {position}><UUID>a</UUID></TiffData>"#)
    }));
    let rotated = r#"<TiffData IFD="2" PlaneCount="4"/><TiffData FirstZ="2" PlaneCount="2"/>"#;
    for (children, expected) in [
        ("", [0, 1, 2, 3, 4, 5]),
        ("<TiffData/>", [0, 1, 2, 3, 4, 5]),
        (&by_channel, [0, 3, 1, 4, 2, 5]),
        (rotated, [2, 3, 4, 5, 0, 1]),
    ] {
        let data = read(children).unwrap();
        assert_eq!(data.form.axes.unwrap().as_str(), "zcyx");
        assert_eq!(data.array.as_bytes(), expected);
    }
    for children in [
        r#"<TiffData PlaneCount="5"/>"#,
        r#"<TiffData FirstZ="3"/>"#,
        r#"<TiffData/><TiffData IFD="1"/>"#,
    ] {
        assert_file_error!(
            read(children),
            FileError::Malformed { reason } if contains_all(reason, &["TiffData", "6 pages"])
        );
    }
    assert_file_error!(
        read("<TiffData><UUID>b</UUID></TiffData>"),
        FileError::Unsupported { feature, .. }
            if contains_all(feature, &["TiffData", "other files"])
    );
    assert_file_error!(
        read("<TiffData>"),
        FileError::Malformed { reason } if reason.contains("OME-XML is malformed")
    );
    assert_file_error!(
        read_with_description(&pages, "<OME><BinaryOnly/></OME>"),
        FileError::Unsupported { feature, .. } if feature.contains("other files")
    );
}

#[test]
fn multiple_series_are_rejected_unless_each_is_one_frame() {
    let pages = make_ramp(&[6, 1, 2], ElementType::U8);
    let two_images = format!("<OME>{}</OME>", format_ome_image(1, 3, "").repeat(2));
    assert_file_error!(
        read_with_description(&pages, &two_images),
        FileError::Unsupported { feature, conversion }
            if feature.contains("2 OME series") && conversion.contains("series=0")
    );
    let two_arrays = encode_pages(&pages, &|index, page| {
        if index % 3 == 0 {
            page.write_tag(Tag::ImageDescription, r#"{"shape": [3, 1, 2]}"#).unwrap();
        }
    });
    assert_file_error!(
        io::read_bytes(&two_arrays),
        FileError::Unsupported { feature, conversion }
            if feature.contains("2 series") && conversion.contains("series=0")
    );
    assert_eq!(read_with_description(&pages, r#"{"shape": [1, 2]}"#).unwrap().array, pages);
}

#[test]
fn fourth_band_of_ome_tiff_is_a_channel() {
    let bands = make_ramp(&[1, 2, 12], ElementType::U16);
    let description = format!("<OME>{}</OME>", format_ome_image(4, 1, "<TiffData/>"));
    let file = encode_pages(&bands, &|_, page| {
        page.write_tag(Tag::ImageDescription, &*description).unwrap();
        page.write_tag(Tag::ImageWidth, 3u32).unwrap();
        page.write_tag(Tag::SamplesPerPixel, 4u16).unwrap();
        page.write_tag(Tag::PhotometricInterpretation, 2u16).unwrap();
        page.write_tag(Tag::ExtraSamples, 2u16).unwrap();
    });
    assert_eq!(io::read_bytes(&file).unwrap().array, bands.reshape(&[2, 3, 4]).unwrap());
}

#[test]
fn lookup_tables_do_not_change_measured_values() {
    let stack = make_ramp(&[2, 3, 4], ElementType::U8);
    let palette = Vec::from_iter((0..768u16).map(|index| 65535 - 80 * index));
    let ome = format!("<OME>{}</OME>", format_ome_image(1, 2, ""));
    for description in ["ImageJ=1.53t\nimages=2\n", r#"{"shape": [2, 3, 4]}"#, &ome] {
        for photometric in [0u16, 3] {
            let file = encode_pages(&stack, &|_, page| {
                page.write_tag(Tag::ImageDescription, description).unwrap();
                page.write_tag(Tag::PhotometricInterpretation, photometric).unwrap();
                page.write_tag(Tag::ColorMap, &palette[..]).unwrap();
            });
            assert_eq!(io::read_bytes(&file).unwrap().array, stack, "{description}");
        }
    }
}

#[test]
fn imagej_calibration_is_applied_or_rejected() {
    use ElementType::*;
    let read = |element, entries: &str| {
        let stored = make_array(&[1, 1, 3], element, &[0.0, 32768.0, 65535.0]);
        read_with_description(&stored, &format!("ImageJ=1.53t\n{entries}\nvunit=Gray Value\n"))
    };
    for (stored_type, entries, element, expected) in [
        (U16, "cf=0\nc0=-32768.0\nc1=1.0", I16, [-32768.0, 0.0, 32767.0]),
        (U16, "cf=0\nc0=-1024\nc1=0.5", F32, [-1024.0, 15360.0, 31743.5]),
        (U16, "cf=0\nc0=0\nc1=1", U16, [0.0, 32768.0, 65535.0]),
        (F32, "cf=0\nc0=-1024\nc1=0.5", F32, [0.0, 32768.0, 65535.0]),
    ] {
        let data = read(stored_type, entries).unwrap();
        assert_eq!(
            (data.form.element, data.array),
            (element, make_array(&[1, 3], element, &expected))
        );
    }
    assert_file_error!(
        read(U16, "cf=4\nc0=1\nc1=2"),
        FileError::Unsupported { feature, conversion }
            if feature.contains("calibration (cf=4)") && conversion.contains("32-bit")
    );
}

#[test]
fn jpeg_strip_wider_than_16384_is_decoded() {
    const WIDTH: usize = 16_400;
    // Constant 8 x 8 blocks are exact at quality 100.
    let expected = Vec::from_iter((0..8 * WIDTH).map(|offset| (offset % WIDTH / 8 % 200) as u8));
    let mut stream = Vec::new();
    let encoder = JpegEncoder::new_with_quality(&mut stream, 100);
    encoder.write_image(&expected, WIDTH as u32, 8, ExtendedColorType::L8).unwrap();
    let read = |width: usize, stream: &[u8]| {
        let values = Vec::from_iter(stream.iter().map(|&byte| f64::from(byte)));
        let strip = make_array(&[1, 1, stream.len()], ElementType::U8, &values);
        io::read_bytes(&encode_pages(&strip, &|_, page| {
            page.write_tag(Tag::Compression, 7u16).unwrap();
            page.write_tag(Tag::ImageLength, 8u32).unwrap();
            page.write_tag(Tag::ImageWidth, width as u32).unwrap();
        }))
    };
    assert!(read(WIDTH, &stream).unwrap().array.as_bytes() == expected);
    assert_file_error!(
        read(WIDTH - 8, &stream),
        FileError::Malformed { reason } if contains_all(reason, &["JPEG", "16400"])
    );
    assert_file_error!(
        read(WIDTH, &stream[..stream.len() / 2]),
        FileError::Malformed { reason } if reason.contains("JPEG")
    );
}

#[test]
fn nodata_samples_become_nan_and_round_trip() {
    use ElementType::*;
    let directory = tempdir().unwrap();
    let path = directory.path().join("a.tif");
    for (element, text) in [
        (U8, "0"),
        (I16, "-32768"),
        (U32, "4294967295"),
        (F32, "-9999.9"),
        (F32, "-3.4028235e+38"),
        (F64, "nan"),
    ] {
        let value: f64 = text.parse().unwrap();
        let stored = make_array(&[1, 1, 3], element, &[7.0, value, 9.0]);
        let data = io::read_bytes(&encode_with_text(&stored, Tag::GdalNodata, text)).unwrap();
        assert_error!(
            data.clone().into_tensor::<f64, 2>(),
            Error::InvalidData { name: "array", reason } if reason.contains("GDAL_NODATA")
        );
        assert_error!(
            data.array.clone().cast(I32),
            Error::InvalidData { name: "array", reason } if reason.contains("GDAL_NODATA")
        );
        assert_error!(
            data.array.ensure_finite("the values"),
            Error::InvalidData { name: "array", reason } if reason.contains("GDAL_NODATA")
        );
        let values = data.array.clone().clear_nodata().into_tensor::<f64, 2>().unwrap();
        assert_eq!(format!("{:?}", values.as_slice()), "[7.0, NaN, 9.0]", "{element} {text}");

        io::write(&path, data.clone()).unwrap();
        let actual = io::read(&path).unwrap();
        assert_eq!(actual.array.nodata().map(f64::to_bits), Some(value.to_bits()));
        assert_eq!((actual.form.element, &actual), (element, &data));

        let unused = make_array(&[1, 1, 2], element, &[7.0, 9.0]);
        let data = io::read_bytes(&encode_with_text(&unused, Tag::GdalNodata, text)).unwrap();
        assert_eq!((data.array.nodata(), data.array), (None, unused.reshape(&[1, 2]).unwrap()));
    }
}

#[test]
fn a_rounded_nodata_tag_matches_the_limit_of_the_type() {
    for (element, text, limit) in [
        (ElementType::F32, "-3.40282e+38", f64::from(f32::MIN)),
        (ElementType::F32, "3.402823e+38", f64::from(f32::MAX)),
        (ElementType::F64, "-1.79769e+308", f64::MIN),
    ] {
        let stored = make_array(&[1, 1, 3], element, &[7.0, limit, -limit]);
        let data = io::read_bytes(&encode_with_text(&stored, Tag::GdalNodata, text)).unwrap();
        let values = data.array.clear_nodata().into_tensor::<f64, 2>().unwrap();
        assert_eq!(values.map(f64::is_nan).as_slice(), [false, true, false], "{text}");
    }
}

#[test]
fn unsupported_nodata_is_an_error() {
    let stored = make_ramp(&[2, 3, 4], ElementType::U8);
    let read =
        |array: &Array, text| io::read_bytes(&encode_with_text(array, Tag::GdalNodata, text));
    assert_file_error!(
        read(&stored, "none"),
        FileError::Malformed { reason } if contains_all(reason, &["GDAL_NODATA", "none"])
    );
    assert_file_error!(
        read(&make_ramp(&[1, 1, 2], ElementType::I64), "1"),
        FileError::Unsupported { feature, .. } if contains_all(feature, &["GDAL_NODATA", "int64"])
    );
    let inverted = encode_pages(&stored, &|_, page| {
        page.write_tag(Tag::GdalNodata, "5").unwrap();
        page.write_tag(Tag::PhotometricInterpretation, 0u16).unwrap();
    });
    assert_file_error!(
        io::read_bytes(&inverted),
        FileError::Unsupported { feature, .. } if feature.contains("GDAL_NODATA")
    );
    let per_page = encode_pages(&stored, &|index, page| {
        page.write_tag(Tag::GdalNodata, &*index.to_string()).unwrap();
    });
    assert_file_error!(
        io::read_bytes(&per_page),
        FileError::Unsupported { feature, .. } if feature.contains("different GDAL_NODATA")
    );
}

#[test]
fn channels_are_written_as_planes_except_for_8_bit_rgb() {
    use ElementType::*;
    let directory = tempdir().unwrap();
    let path = directory.path().join("a.tif");
    for (element, channel_count, has_alpha, expected_samples, expected_planes) in [
        (U8, 3, false, 3u16, 1),
        (U8, 3, true, 4, 1),
        (U8, 2, false, 1, 2),
        (U16, 3, true, 1, 4),
        (F32, 3, false, 1, 3),
        (F32, 5, false, 1, 5),
    ] {
        let array = make_ramp(&[2, 3, 5, channel_count], element);
        let mut data = Data::from(array).with_axes("zyxc").unwrap();
        data.form.alpha = has_alpha.then(|| make_ramp(&[2, 3, 5], element));
        io::write(&path, data.clone()).unwrap();
        assert_eq!(io::read(&path).unwrap(), data);
        assert_eq!(io::list_pictures(&path).unwrap()[0].shape, [3, 5, channel_count]);

        let mut decoder = Decoder::new(std::fs::File::open(&path).unwrap()).unwrap();
        assert_eq!(
            decoder.get_tag_unsigned::<u16>(Tag::SamplesPerPixel).unwrap(),
            expected_samples
        );
        let description = decoder.get_tag_ascii_string(Tag::ImageDescription).unwrap();
        let lengths = format!("channels={expected_planes}\nslices=2\nframes=1\n");
        assert!(description.starts_with("ImageJ=") && description.contains(&lengths));
        if expected_samples == 1 {
            let first_channel = data.array.as_bytes().chunks(element.size()).step_by(channel_count);
            let expected = Vec::from_iter(first_channel.take(15).flatten().copied());
            assert_eq!(decoder.read_image().unwrap().as_buffer(0).as_bytes(), expected);
        }
    }
}

#[test]
fn pixel_size_is_read_and_round_trips() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("a.tif");
    let ome = format!("<OME>{}</OME>", format_ome_image(1, 1, "")).replace(
        "SizeT",
        r#"PhysicalSizeX="0.125" PhysicalSizeY="0.5" PhysicalSizeZ="90" PhysicalSizeZUnit="nm" SizeT"#,
    );
    let cases: [(_, u16, &[_]); 4] = [
        ("", 3, &[(0.325, "cm"), (0.25, "cm")]),
        ("", 5, &[(0.325, "µm"), (0.25, "µm")]),
        (
            "ImageJ=1.53t\nunit=\\u00B5m\nspacing=2.5\n",
            1,
            &[(0.325, "µm"), (0.25, "µm"), (2.5, "µm")],
        ),
        (&ome, 1, &[(0.125, "µm"), (0.5, "µm"), (90.0, "nm")]),
    ];
    for (description, unit_code, expected) in cases {
        let file = encode_pages(&make_ramp(&[1, 2, 3], ElementType::U16), &|_, page| {
            page.write_tag(Tag::ImageDescription, description).unwrap();
            page.write_tag(Tag::XResolution, Rational { n: 40, d: 13 }).unwrap();
            page.write_tag(Tag::YResolution, Rational { n: 4, d: 1 }).unwrap();
            page.write_tag(Tag::ResolutionUnit, unit_code).unwrap();
        });
        let data = io::read_bytes(&file).unwrap();
        let expected = expected.iter().map(|&(value, unit)| Length { value, unit: unit.into() });
        assert_eq!(data.form.pixel_size, Vec::from_iter(expected));
        io::write(&path, data.clone()).unwrap();
        assert_eq!(io::read(&path).unwrap(), data);
    }
}

#[test]
fn directory_preserves_nodata_and_pixel_size() {
    let directory = tempdir().unwrap();
    for (name, second) in [("1.tif", 8.0), ("2.tif", -1.0), ("3.tif", 9.0)] {
        let frame = make_array(&[1, 1, 2], ElementType::I16, &[7.0, second]);
        let file = encode_pages(&frame, &|_, page| {
            page.write_tag(Tag::GdalNodata, "-1").unwrap();
            page.write_tag(Tag::XResolution, Rational { n: 4, d: 1 }).unwrap();
        });
        std::fs::write(directory.path().join(name), file).unwrap();
    }
    let Data { array, form } = io::read(directory.path()).unwrap();
    assert_eq!((array.nodata(), form.element), (Some(-1.0), ElementType::I16));
    assert_eq!(form.pixel_size[0], Length { value: 0.25, unit: "inch".into() });
    let values = array.clear_nodata().into_tensor::<f64, 3>().unwrap();
    assert_eq!(format!("{:?}", values.as_slice()), "[7.0, 8.0, 7.0, NaN, 7.0, 9.0]");
}
