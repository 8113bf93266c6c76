//! Changing an input a little, with no knowledge of its format.

use fastrand::Rng;

/// The ends of signed, unsigned and variable-length numbers, and the punctuation of text formats.
const AWKWARD_BYTES: &[u8] = b"\x00\x01\x02\x7f\x80\xff\n \"\\%-.09:,[]{}()";
const LONGEST_RANGE: usize = 16;

pub fn mutant(seeds: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut input = random.choice(seeds).unwrap().clone();
    for _ in 0..random.choice([1, 1, 2, 4]).unwrap() {
        let at = random.usize(..=input.len());
        let (removed, added) = match random.u8(..8) {
            0 => (1, vec![random.u8(..)]),
            1 => (
                1,
                Vec::from_iter(input.get(at).map(|it| it ^ 1 << random.u8(..8))),
            ),
            2 | 3 => (
                random.usize(..2),
                vec![*random.choice(AWKWARD_BYTES).unwrap()],
            ),
            4 => (random.usize(1..LONGEST_RANGE), Vec::new()),
            5 => (0, some_of(&input, random).repeat(random.usize(1..4))),
            6 => (0, some_of(random.choice(seeds).unwrap(), random).to_vec()),
            _ => (
                input.len(),
                random
                    .choice(seeds)
                    .unwrap()
                    .iter()
                    .copied()
                    .skip(at)
                    .collect(),
            ),
        };
        input.splice(at..input.len().min(at + removed), added);
    }
    input
}

fn some_of<'a>(input: &'a [u8], random: &mut Rng) -> &'a [u8] {
    let rest = &input[random.usize(..=input.len())..];
    &rest[..rest.len().min(random.usize(1..LONGEST_RANGE))]
}
