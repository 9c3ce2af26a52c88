use std::sync::Arc;

use super::*;
use crate::metadata::{Codec, Encoding, PageHeader, PageKind};

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

fn chunk_cipher(algorithm: Algorithm, row_group: usize) -> ChunkCipher {
    let metadata = CryptoMetadata { algorithm, aad_file_unique: "id".into(), ..Default::default() };
    let file = Arc::new(metadata.cipher(b"name").unwrap());
    ChunkCipher::new(&file, &Key::new(&[5; 24]).unwrap(), row_group, 2)
}

fn header(levels_bytes: usize, size: usize) -> PageHeader {
    let kind = PageKind::DataV2 {
        levels: 1,
        nulls: 0,
        rows: 1,
        encoding: Encoding::Plain,
        repetition_bytes: 0,
        definition_bytes: levels_bytes,
        compressed: false,
    };
    PageHeader { kind, compressed_bytes: size, uncompressed_bytes: size, checksum: None }
}

/// Test cases 2, 8 and 14 of the specification of GCM: all inputs are zero.
#[test]
fn gcm_decrypts_the_published_vectors_of_each_key_length() {
    for (length, sealed) in [
        (16, "0388dace60b6a392f328c2b971b2fe78ab6e47d42cec13bdf53a67b21257bddf"),
        (24, "98e7247c07f0fe411c267e4384b0f6002ff58d80033927ab8ef4d4587514f0fb"),
        (32, "cea7403d4d606b6e074ec5d3baf39d18d0d1c8a799996bf0265b98b5d48ab919"),
    ] {
        let key = Key::new(&vec![0; length]).unwrap();
        let sealed = [vec![0; 12], unhex(sealed)].concat();
        assert_eq!(key.decrypt(&[], &mut sealed.clone()).unwrap(), [0; 16]);
        assert!(key.decrypt(b"other", &mut sealed.clone()).is_none());
    }
}

/// NIST SP 800-38A, F.5.1.
#[test]
fn a_keystream_gives_the_published_vector_from_any_offset() {
    let key = Key::new(&unhex("2b7e151628aed2a6abf7158809cf4f3c")).unwrap();
    let seed = unhex("f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff").try_into().unwrap();
    let plain = unhex("6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51");
    let sealed = unhex("874d6191b620e3261bef6864990db6ce9806f66b7970fdff8617187bb9fffdff");
    for (start, end) in (0..32).flat_map(|start| (start..=32).map(move |end| (start, end))) {
        let mut bytes = plain[start..end].to_vec();
        Keystream::new(&key, seed, 0).apply(start as u64, &mut bytes);
        assert_eq!(bytes, sealed[start..end]);
    }
}

#[test]
fn a_module_is_bound_to_its_place() {
    let cipher = chunk_cipher(Algorithm::Gcm, 258);
    assert_eq!(cipher.aad(Module::DataPage(3)).unwrap(), b"nameid\x02\x02\x01\x02\0\x03\0");
    let mut stored = Vec::new();
    cipher.encrypt(Module::DataPageHeader(3), b"text", &mut stored).unwrap();
    assert_eq!(*cipher.decrypt(Module::DataPageHeader(3), &stored).unwrap(), b"text");
    assert!(cipher.decrypt(Module::DataPageHeader(4), &stored).is_err());
    assert!(chunk_cipher(Algorithm::Gcm, 0).decrypt(Module::DataPageHeader(3), &stored).is_err());
    let error = cipher.encrypt(Module::DataPage(MAX_ORDINALS), b"", &mut stored).unwrap_err();
    assert!(error.to_string().contains("at most 32768 pages"));
}

#[test]
fn levels_that_are_left_in_the_clear_are_joined_to_the_values() {
    let cipher = chunk_cipher(Algorithm::Gcm, 0);
    let mut stored = b"levels ".to_vec();
    cipher.encrypt(Module::DataPage(0), b"values", &mut stored).unwrap();
    let range = cipher.decrypt_page(&header(7, 13), 0, Codec::Zstd, &mut stored).unwrap();
    assert_eq!(&stored[range], b"levels values");
}

#[test]
fn a_gcm_page_does_not_pass_for_one_in_ctr() {
    let mut out = Default::default();
    chunk_cipher(Algorithm::Gcm, 0).encrypt_page(&header(0, 6), b"values", 0, &mut out).unwrap();
    let cipher = chunk_cipher(Algorithm::GcmCtr, 0);
    let header = cipher.decrypt_header(&out[0], 0, false).unwrap();
    assert!(cipher.decrypt_page(&header, 0, Codec::Uncompressed, &mut out[1]).is_err());
}
