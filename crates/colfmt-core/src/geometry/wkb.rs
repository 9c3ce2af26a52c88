//! Well-Known Binary, in ISO's variant and in PostGIS' extended one.
//!
//! ```text
//! geometry     byte order: u8 | type: u32 | SRID: u32, if flagged | body
//! type         ISO: kind + 1000 for Z + 2000 for M     extended: kind | flags for Z, M and SRID
//! point        a double for each axis; all NaN if it is empty
//! line string  count: u32 | points' doubles
//! polygon      count: u32 | rings, each like a line string
//! the others   count: u32 | geometries, each with its own byte order
//! ```
//!
//! The `wkb` crate allocates for each polygon, and reads a multi-point's members in the byte order of
//! the whole. This walk allocates nothing, and takes time in proportion to the bytes.

use std::fmt;

use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// How many collections may lie within each other.
pub const MAX_DEPTH: usize = 64;

const EXTENDED_Z: u32 = 1 << 31;
const EXTENDED_M: u32 = 1 << 30;
const EXTENDED_SRID: u32 = 1 << 29;
/// Those after the seventh are curves and surfaces.
const MAX_ISO_KIND: u32 = 17;

/// A class of geometry, with its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the specification's")]
pub enum Kind {
    Point = 1,
    LineString,
    Polygon,
    MultiPoint,
    MultiLineString,
    MultiPolygon,
    GeometryCollection,
}

impl Kind {
    /// In the order of their codes.
    pub const ALL: [Self; 7] = [
        Self::Point,
        Self::LineString,
        Self::Polygon,
        Self::MultiPoint,
        Self::MultiLineString,
        Self::MultiPolygon,
        Self::GeometryCollection,
    ];

    /// Its name in GeoJSON and GeoParquet.
    pub fn name(self) -> &'static str {
        match self {
            Self::Point => "Point",
            Self::LineString => "LineString",
            Self::Polygon => "Polygon",
            Self::MultiPoint => "MultiPoint",
            Self::MultiLineString => "MultiLineString",
            Self::MultiPolygon => "MultiPolygon",
            Self::GeometryCollection => "GeometryCollection",
        }
    }

    /// The kind of its members, if they must all be of one.
    pub fn member(self) -> Option<Self> {
        match self {
            Self::MultiPoint => Some(Self::Point),
            Self::MultiLineString => Some(Self::LineString),
            Self::MultiPolygon => Some(Self::Polygon),
            _ => None,
        }
    }
}

/// A kind and its axes. It displays as GeoParquet spells it, such as `Point Z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GeometryType {
    /// Its class.
    pub kind: Kind,
    /// Whether it has heights.
    pub has_z: bool,
    /// Whether it has measures.
    pub has_m: bool,
}

impl GeometryType {
    /// The type with this ISO code.
    pub fn from_code(code: u32) -> Option<Self> {
        let kind = *Kind::ALL.get((code % 1000).checked_sub(1)? as usize)?;
        let axes = code / 1000;
        (axes < 4).then_some(Self { kind, has_z: axes & 1 != 0, has_m: axes & 2 != 0 })
    }

    /// Its ISO code.
    pub fn code(self) -> u32 {
        self.kind as u32 + 1000 * u32::from(self.has_z) + 2000 * u32::from(self.has_m)
    }

    /// Whether it has points and no edges.
    pub fn is_points(self) -> bool {
        matches!(self.kind, Kind::Point | Kind::MultiPoint)
    }

    /// Appends the start of a little-endian geometry of this type.
    pub fn push_header(self, out: &mut Vec<u8>) {
        out.push(1);
        out.extend(self.code().to_le_bytes());
    }

    pub(super) fn suffix(self) -> &'static str {
        ["", " Z", " M", " ZM"][self.code() as usize / 1000]
    }

    fn point_bytes(self) -> usize {
        8 * (2 + usize::from(self.has_z) + usize::from(self.has_m))
    }
}

impl fmt::Display for GeometryType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.kind.name(), self.suffix())
    }
}

/// The vertices of a point, a line string or a ring. An empty point has none.
#[derive(Clone, Copy)]
pub struct Vertices<'a> {
    /// The type of the geometry that they belong to.
    pub owner: GeometryType,
    bytes: &'a [u8],
    is_little_endian: bool,
}

impl Vertices<'_> {
    /// X, Y, Z and M of each. An axis that it lacks is NaN.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = [f64; 4]> {
        let Self { owner, bytes, is_little_endian } = self;
        bytes.chunks_exact(owner.point_bytes()).map(move |point| {
            let doubles = point.as_chunks().0;
            let read = |position: usize| match is_little_endian {
                true => f64::from_le_bytes(doubles[position]),
                false => f64::from_be_bytes(doubles[position]),
            };
            let z = if owner.has_z { read(2) } else { f64::NAN };
            let m = if owner.has_m { read(doubles.len() - 1) } else { f64::NAN };
            [read(0), read(1), z, m]
        })
    }
}

/// What a [`walk`] comes to, in stored order.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// A geometry starts. It has so many vertices, rings or members.
    Start(GeometryType, usize),
    /// The vertices of the point or line string that has started, or of one ring of the polygon.
    Vertices(Vertices<'a>),
    /// The innermost geometry ends.
    End,
}

/// Visits all of the geometry in `bytes`, and returns its type. Events may precede an error.
#[inline]
pub fn walk<'a>(bytes: &'a [u8], mut visit: impl FnMut(Event<'a>)) -> Result<GeometryType> {
    let mut reader = Reader { rest: bytes, is_little_endian: true };
    let found = reader.geometry(0, &mut visit)?;
    let extra = reader.rest.len();
    ensure!(extra == 0, "a geometry is not valid WKB: {extra} bytes follow its end");
    Ok(found)
}

/// Visits the vertices of each point, line string and ring, and returns the geometry's type.
#[inline]
pub fn each_part<'a>(bytes: &'a [u8], mut visit: impl FnMut(Vertices<'a>)) -> Result<GeometryType> {
    walk(bytes, |event| {
        if let Event::Vertices(vertices) = event {
            visit(vertices);
        }
    })
}

struct Reader<'a> {
    rest: &'a [u8],
    is_little_endian: bool,
}

impl<'a> Reader<'a> {
    fn geometry(
        &mut self,
        depth: usize,
        visit: &mut impl FnMut(Event<'a>),
    ) -> Result<GeometryType> {
        let own = self.header()?;
        match own.kind {
            Kind::Point => {
                let point = self.vertices(own, 1)?;
                let is_empty = point.iter().flatten().all(f64::is_nan);
                visit(Event::Start(own, usize::from(!is_empty)));
                if !is_empty {
                    visit(Event::Vertices(point));
                }
            }
            Kind::LineString => {
                let count = self.count()?;
                visit(Event::Start(own, count));
                if count > 0 {
                    visit(Event::Vertices(self.vertices(own, count)?));
                }
            }
            Kind::Polygon => {
                let rings = self.count()?;
                visit(Event::Start(own, rings));
                for _ in 0..rings {
                    let count = self.count()?;
                    visit(Event::Vertices(self.vertices(own, count)?));
                }
            }
            _ if depth == MAX_DEPTH => return Err(too_deep()),
            _ => {
                let members = self.count()?;
                visit(Event::Start(own, members));
                for _ in 0..members {
                    let member = self.geometry(depth + 1, visit)?;
                    ensure!(
                        own.kind.member().is_none_or(|kind| member == GeometryType { kind, ..own }),
                        "a geometry is not valid WKB: a {own} holds a {member}"
                    );
                }
            }
        }
        visit(Event::End);
        Ok(own)
    }

    #[inline]
    fn header(&mut self) -> Result<GeometryType> {
        let order = self.take(1)?[0];
        ensure!(order <= 1, "a geometry is not valid WKB: {order} is no byte order");
        self.is_little_endian = order == 1;
        let word = self.word()?;
        if word & EXTENDED_SRID != 0 {
            self.word()?;
        }
        let code = word & !(EXTENDED_Z | EXTENDED_M | EXTENDED_SRID);
        let iso = GeometryType::from_code(code).ok_or_else(|| unknown_type(code))?;
        let has_z = iso.has_z || word & EXTENDED_Z != 0;
        Ok(GeometryType { has_z, has_m: iso.has_m || word & EXTENDED_M != 0, ..iso })
    }

    #[inline]
    fn vertices(&mut self, owner: GeometryType, count: usize) -> Result<Vertices<'a>> {
        let bytes = self.take(count.saturating_mul(owner.point_bytes()))?;
        Ok(Vertices { owner, bytes, is_little_endian: self.is_little_endian })
    }

    /// Whatever is counted takes at least four bytes.
    #[inline]
    fn count(&mut self) -> Result<usize> {
        let count = self.word()? as usize;
        if count > self.rest.len() / 4 { Err(cut_short()) } else { Ok(count) }
    }

    #[inline]
    fn word(&mut self) -> Result<u32> {
        let word = *self.take(4)?.first_chunk().ok_or_else(cut_short)?;
        Ok(if self.is_little_endian { u32::from_le_bytes(word) } else { u32::from_be_bytes(word) })
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(cut_short)
    }
}

#[cold]
fn cut_short() -> Error {
    Error::corrupt("a geometry is not valid WKB: it is cut short")
}

#[cold]
fn too_deep() -> Error {
    let cause =
        format_args!("a geometry has collections over {MAX_DEPTH} deep, which is the limit");
    Error::new(ErrorKind::Limit, cause)
}

#[cold]
fn unknown_type(code: u32) -> Error {
    if code < 4000 && (1..=MAX_ISO_KIND).contains(&(code % 1000)) {
        let cause = "is a curve or a surface, which colfmt cannot read";
        return Error::unsupported(format_args!("a geometry of WKB type {code} {cause}"));
    }
    Error::corrupt(format_args!("a geometry is not valid WKB: {code} is no type"))
}
