//! In place of `analyzer.rs` where the tokenizers are not compiled in: no analyzer can be made.

use std::convert::Infallible;

use colfmt_common::{Error, Result};

use super::terms::Word;
use super::tokenizer::Tokenizer;

#[derive(Clone)]
pub(super) struct Analyzer(Infallible);

pub(super) type Normalizer = Analyzer;

impl Analyzer {
    pub fn new(_: &Tokenizer) -> Result<Self> {
        Err(Error::unsupported("full text needs the cargo feature `full-text` of colfmt"))
    }

    pub fn split(&mut self, _: &str, _: impl FnMut(Word, &mut Normalizer)) {
        match self.0 {}
    }

    pub fn with_term<T>(&mut self, _: &str, _: impl FnOnce(&str) -> T) -> Option<T> {
        match self.0 {}
    }
}
