use super::wkb::{MAX_DEPTH, walk};
use super::*;
use crate::ErrorKind;

const NAN: f64 = f64::NAN;

fn little(code: u32, counts: &[u32], doubles: &[f64]) -> Vec<u8> {
    let words = [code].into_iter().chain(counts.iter().copied()).flat_map(u32::to_le_bytes);
    [1].into_iter().chain(words).chain(doubles.iter().flat_map(|it| it.to_le_bytes())).collect()
}

fn line(doubles: &[f64]) -> Vec<u8> {
    little(2, &[doubles.len() as u32 / 2], doubles)
}

fn ring(doubles: &[f64]) -> Vec<u8> {
    little(3, &[1, doubles.len() as u32 / 2], doubles)
}

fn text(wkb: &[u8]) -> String {
    let mut out = Vec::new();
    push_wkt(wkb, usize::MAX, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn boxes(wkb: &[u8], edges: Edges) -> Vec<[f64; 4]> {
    let mut out = Vec::new();
    Rect::push_boxes(wkb, edges, &mut out).unwrap();
    out.into_iter().map(Rect::to_array).collect()
}

fn rect(bounds: [f64; 4]) -> Rect {
    Rect::new(bounds).unwrap()
}

#[test]
fn each_member_has_its_own_byte_order() {
    let big = [&[0, 0, 0, 0, 1][..], &3_f64.to_be_bytes(), &4_f64.to_be_bytes()].concat();
    let members = [big, little(1, &[], &[NAN, NAN]), little(1, &[], &[1e30, -1e-9])];
    let all = [little(4, &[3], &[]), members.concat()].concat();
    assert_eq!(text(&all), "MULTIPOINT (3 4, EMPTY, 1e+30 -1e-09)");
}

#[test]
fn extended_wkb_has_flags_and_an_srid() {
    assert_eq!(text(&little(0xe000_0001, &[4326], &[1., 2., 3., 4.])), "POINT ZM (1 2 3 4)");
    assert_eq!(text(&little(0x4000_0001, &[], &[1., 2., 4.])), "POINT M (1 2 4)");
}

#[test]
fn a_summary_passes_over_nan_and_keeps_m_apart_from_z() {
    let mut summary = GeometrySummary::default();
    summary.add(&little(1, &[], &[1., NAN]));
    summary.add(&little(3, &[0], &[]));
    assert_eq!(summary.bbox(), None);
    summary.add(&little(2001, &[], &[5., 6., 7.]));
    let bbox = BoundingBox { rect: rect([1., 6., 5., 6.]), z: None, m: Some([7., 7.]) };
    let types = vec![1, 3, 2001];
    let expected = GeospatialStatistics { bbox: Some(bbox), types };
    assert_eq!(summary.statistics(Edges::Planar), Some(expected));
    assert_eq!(summary.statistics(Edges::Spherical).unwrap().bbox, None);
    summary.add(b"no");
    assert_eq!(summary.statistics(Edges::Planar), None);
}

#[test]
fn damage_and_depth_are_refused() {
    let nested = |depth| [little(7, &[1], &[]).repeat(depth), line(&[])].concat();
    assert!(walk(&nested(MAX_DEPTH), |_| ()).is_ok());
    for (wkb, kind) in [
        (nested(MAX_DEPTH + 1), ErrorKind::Limit),
        (little(8, &[0], &[]), ErrorKind::Unsupported),
        (little(3, &[u32::MAX], &[0.]), ErrorKind::Corrupt),
        (little(1, &[], &[1., 2., 3.]), ErrorKind::Corrupt),
        ([little(4, &[1], &[]), line(&[])].concat(), ErrorKind::Corrupt),
        (Vec::new(), ErrorKind::Corrupt),
    ] {
        assert_eq!(walk(&wkb, |_| ()).unwrap_err().kind(), kind);
    }
}

#[test]
fn an_arc_takes_the_short_way_and_bends_to_the_pole() {
    let pacific = line(&[170., 0., -170., 0.]);
    assert_eq!(boxes(&pacific, Edges::Planar), [[-170., 0., 170., 0.]]);
    assert_eq!(boxes(&pacific, Edges::Spherical), [[170., 0., -170., 0.]]);
    // tan(apex) = tan(45°) / cos(60°)
    let apex = 2_f64.atan().to_degrees();
    let north = boxes(&line(&[-60., 45., 60., 45.]), Edges::Spherical)[0];
    let south = boxes(&line(&[60., -45., -60., -45.]), Edges::Spherical)[0];
    assert!((north[3] - apex).abs() < 1e-9 && (south[1] + apex).abs() < 1e-9);
    assert_eq!([north[1], south[3]], [45., -45.]);
}

#[test]
fn a_ring_around_a_pole_holds_it() {
    for east in [120., -120.] {
        let around = |y| boxes(&ring(&[0., y, east, y, -east, y, 0., y]), Edges::Spherical);
        assert_eq!(around(80.), [[-180., 80., 180., 90.]]);
        assert_eq!(around(-80.), [[-180., -90., 180., -80.]]);
    }
}

#[test]
fn a_stated_box_across_the_antimeridian_rules_out_only_what_it_can() {
    let stated = rect([170., 0., -170., 10.]);
    let may =
        |own, query, edges| Extent { rect: stated, edges: own }.may_intersect(rect(query), edges);
    let (planar, spherical) = (Edges::Planar, Edges::Spherical);
    assert!(may(None, [-175., 0., -174., 1.], planar) && may(None, [175., 0., 176., 1.], planar));
    assert!(!may(None, [0., 0., 1., 1.], planar));
    assert!(!may(Some(spherical), [0., 0., 1., 1.], spherical));
    assert!(may(Some(planar), [0., 0., 1., 1.], planar));
    assert!(!may(Some(planar), [0., 20., 1., 21.], planar));
    assert!(may(Some(planar), [0., 20., 1., 21.], spherical));
}
