//! Every operation against a plain list of booleans.

use rand::prelude::*;

use super::*;

fn random(rng: &mut StdRng, len: usize) -> (Selection, Vec<bool>) {
    let share = *[0.0, 0.004, 0.02, 0.5, 0.99, 1.0].choose(rng).unwrap();
    let bits: Vec<bool> = (0..len).map(|_| rng.random_bool(share)).collect();
    let selection = if rng.random() {
        let padded: BooleanBuffer = [true; 3].into_iter().chain(bits.iter().copied()).collect();
        Selection::from_mask(padded.slice(3, len))
    } else {
        Selection::from_rows(len, (0..len).filter(|&row| bits[row]))
    };
    (selection, bits)
}

fn assert_holds(selection: &Selection, bits: &[bool]) {
    let rows: Vec<usize> = (0..bits.len()).filter(|&row| bits[row]).collect();
    assert_eq!(selection.ranges().flatten().collect::<Vec<_>>(), rows);
    assert_eq!(selection.to_mask().iter().collect::<Vec<_>>(), bits);
    assert_eq!((selection.total(), selection.count()), (bits.len(), rows.len()));
}

#[test]
fn operations_agree_with_a_list_of_booleans() {
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..300 {
        let len = rng.random_range(0..700);
        let ((a, a_bits), (b, b_bits)) = (random(&mut rng, len), random(&mut rng, len));
        let both: Vec<bool> = a_bits.iter().zip(&b_bits).map(|(a, b)| a & b).collect();
        assert_holds(&a.intersect(&b), &both);
        assert_holds(&Selection::concat(&[a.clone(), b]), &[&a_bits[..], &b_bits].concat());

        let start = rng.random_range(0..=len);
        let end = rng.random_range(start..=len);
        assert_holds(&a.slice(start..end), &a_bits[start..end]);
        assert_eq!(a.next_from(start), (start..len).find(|&row| a_bits[row]));

        let (kept, kept_bits) = random(&mut rng, a.count());
        let mut verdicts = kept_bits.iter();
        let narrowed: Vec<bool> = a_bits.iter().map(|&a| a && *verdicts.next().unwrap()).collect();
        assert_holds(&a.narrow(&kept), &narrowed);
    }
}

#[test]
fn a_cursor_visits_each_selected_row_once_within_its_bounds() {
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..200 {
        let (selection, bits) = random(&mut rng, 5000);
        let (mut cursor, mut visited) = (selection.cursor(), vec![false; bits.len()]);
        while let Some(row) = cursor.seek() {
            let (max_rows, max_selected) = (rng.random_range(1..3000), rng.random_range(1..900));
            let run = cursor.run(max_rows, max_selected);
            assert!(bits[row] && bits[row + run.rows - 1]);
            assert!(run.rows <= max_rows && run.selected <= max_selected);
            let mask = run.mask.unwrap_or_else(|| BooleanBuffer::new_set(run.rows));
            assert_eq!((mask.len(), mask.count_set_bits()), (run.rows, run.selected));
            mask.set_indices().for_each(|index| visited[row + index] = true);
        }
        assert_eq!(visited, bits);
    }
}

#[test]
fn a_mask_among_more_rows_than_memory_has_bits_makes_no_mask_of_them_all() {
    let odd = Selection::from_mask((0..100).map(|row| row % 2 == 1).collect());
    let narrowed = Selection::all(1 << 62).window(0..100).narrow(&odd);
    assert!(narrowed.ranges().eq(odd.ranges()));
    let joined = Selection::concat(&[odd, Selection::all(1 << 62)]);
    assert_eq!(joined.count(), 50 + (1 << 62));
}
