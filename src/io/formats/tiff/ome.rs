//! OME-XML descriptions: the axes of the image, and the page that holds each plane.

use std::collections::{BTreeMap, BTreeSet};

use roxmltree::{Document, Node};

use super::description::count_images;
use super::page::Page;
use super::{REWRITE_COMMAND, SELECT_SERIES_COMMAND};
use crate::FileError;
use crate::dynamic::Length;
use crate::io::formats::pixels::StackAxis;

/// The description of a file that holds exactly one image.
pub(super) struct Ome<'a>(Document<'a>);

impl<'a> Ome<'a> {
    /// Returns `None` if `description` is not OME-XML.
    pub fn parse(description: &'a str) -> Result<Option<Self>, FileError> {
        if !description.starts_with('<') || !description.contains("OME>") {
            return Ok(None);
        }
        let ome = Self(Document::parse(description).map_err(|error| {
            FileError::malformed(format!(
                "its OME-XML is malformed ({error}). To convert it: {REWRITE_COMMAND}"
            ))
        })?);
        let root_uuid = ome.0.root_element().attribute("UUID");
        let uuids = ome.find_elements("UUID").filter_map(|node| node.text()).chain(root_uuid);
        let file_count = BTreeSet::from_iter(uuids.map(str::trim)).len();
        if let series_count @ 2.. = ome.find_elements("Pixels").count() {
            Err(FileError::unsupported(
                format!("a file with {series_count} OME series (images)"),
                SELECT_SERIES_COMMAND,
            ))?;
        }
        if file_count > 1 || ome.find_elements("BinaryOnly").next().is_some() {
            Err(FileError::unsupported(
                "OME TiffData that is in, or refers to, other files",
                REWRITE_COMMAND,
            ))?;
        }
        let has_pixels = ome.find_elements("Pixels").next().is_some();
        Ok(has_pixels.then_some(ome))
    }

    /// Sorts `pages` into the order of the planes, and returns their axes, the slowest first.
    pub fn sort_pages(&self, pages: &mut [Page]) -> Result<Vec<StackAxis>, FileError> {
        let axes = self.parse_axes(pages[0].stored_shape[2]).ok_or_else(|| {
            FileError::malformed(format!(
                "its OME-XML has no valid DimensionOrder, SizeZ, SizeC and SizeT. To convert it: {REWRITE_COMMAND}"
            ))
        })?;
        let plane_count = count_images(&axes);
        let page_count = pages.len();
        let plane_by_ifd = self.map_planes(&axes, pages).filter(|plane_by_ifd| {
            let planes = pages.iter().filter_map(|page| plane_by_ifd.get(&page.index).copied());
            plane_count == page_count && BTreeSet::from_iter(planes).into_iter().eq(0..page_count)
        });
        let Some(plane_by_ifd) = plane_by_ifd else {
            Err(FileError::malformed(format!(
                "its OME TiffData do not map its {page_count} pages one-to-one to the \
                 {plane_count} planes of its image. To convert it: {REWRITE_COMMAND}"
            )))?
        };
        pages.sort_by_key(|page| plane_by_ifd[&page.index]);
        Ok(axes)
    }

    /// The physical size along x, y and z, up to the first that is not given.
    pub fn parse_pixel_size(&self) -> Vec<Length> {
        let parse_length = |letter| {
            let pixels = self.find_elements("Pixels").next()?;
            let value = pixels.attribute(&*format!("PhysicalSize{letter}"))?.parse().ok();
            let unit = pixels.attribute(&*format!("PhysicalSize{letter}Unit")).unwrap_or("µm");
            Some(Length { value: value.filter(|&value| value > 0.0)?, unit: unit.into() })
        };
        "XYZ".chars().map_while(parse_length).collect()
    }

    /// `DimensionOrder` has the fastest axis first, and `SizeC` counts each page's samples.
    fn parse_axes(&self, sample_count: usize) -> Option<Vec<StackAxis>> {
        let pixels = self.find_elements("Pixels").next()?;
        let order = pixels.attribute("DimensionOrder")?.strip_prefix("XY")?;
        let parse_axis = |letter: char| {
            let length: usize = pixels.attribute(&*format!("Size{letter}"))?.parse().ok()?;
            let length = if letter == 'C' { length.div_ceil(sample_count) } else { length };
            Some(StackAxis { label: letter.to_ascii_lowercase(), length })
        };
        let is_permutation = order.len() == 3 && "ZCT".chars().all(|axis| order.contains(axis));
        order.chars().rev().map(parse_axis).collect::<Option<_>>().filter(|_| is_permutation)
    }

    /// The row-major plane index of each IFD, or `None` if an attribute is invalid.
    fn map_planes(&self, axes: &[StackAxis], pages: &[Page]) -> Option<BTreeMap<usize, usize>> {
        if self.find_elements("TiffData").next().is_none() {
            return Some(pages.iter().map(|page| page.index).zip(0..).collect());
        }
        let ifd_count = pages.last()?.index + 1;
        let mut plane_by_ifd = BTreeMap::new();
        for node in self.find_elements("TiffData") {
            let parse_attribute = |name: &str, default: usize| {
                node.attribute(name).map_or(Some(default), |text| text.parse().ok())
            };
            let first_plane =
                axes.iter().try_fold(0, |offset: usize, &StackAxis { label, length }| {
                    let index =
                        parse_attribute(&format!("First{}", label.to_ascii_uppercase()), 0)?;
                    offset.checked_mul(length)?.checked_add(index).filter(|_| index < length)
                })?;
            // The schema's default is 1 with `IFD`, else all. `NumPlanes` is the name before 2009.
            let default_count = if node.attribute("IFD").is_some() { 1 } else { ifd_count };
            let plane_count =
                parse_attribute("PlaneCount", parse_attribute("NumPlanes", default_count)?)?;
            let ifds = (parse_attribute("IFD", 0)?..ifd_count).take(plane_count);
            plane_by_ifd.extend(ifds.zip(first_plane..count_images(axes)));
        }
        Some(plane_by_ifd)
    }

    /// The elements with this local name, in any version of the schema's namespace.
    fn find_elements(&self, name: &'static str) -> impl Iterator<Item = Node<'_, 'a>> {
        self.0.descendants().filter(move |node| node.tag_name().name() == name)
    }
}
