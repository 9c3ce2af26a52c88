//! BM25, with Lance's constants. A row's score is the sum of `idf * weight` over a query's terms.

const K1: f32 = 1.2;
const B: f32 = 0.75;

/// The size of a set of documents. One without terms does not count.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Corpus {
    pub documents: u64,
    pub terms: u64,
}

impl Corpus {
    pub fn of(lengths: impl IntoIterator<Item = u32>) -> Self {
        let single = |length| Self { documents: u64::from(length > 0), terms: u64::from(length) };
        lengths.into_iter().map(single).fold(Self::default(), Self::with)
    }

    pub fn with(self, other: Self) -> Self {
        Self { documents: self.documents + other.documents, terms: self.terms + other.terms }
    }

    /// How much a term counts that is in so many of the documents.
    pub fn idf(self, documents: u64) -> f32 {
        let others = self.documents.saturating_sub(documents);
        ((others as f32 + 0.5) / (documents as f32 + 0.5)).ln_1p()
    }

    pub fn weigher(self) -> Weigher {
        Weigher { per_term: K1 * B * self.documents as f32 / self.terms.max(1) as f32 }
    }
}

/// Weighs a term in a document against the average length of a corpus.
#[derive(Clone, Copy)]
pub(super) struct Weigher {
    per_term: f32,
}

impl Weigher {
    /// For a term that is `frequency` of a document's `length` terms.
    pub fn weight(self, frequency: u32, length: u32) -> f32 {
        let frequency = frequency as f32;
        (K1 + 1.0) * frequency / (frequency + K1 * (1.0 - B) + self.per_term * length as f32)
    }
}
