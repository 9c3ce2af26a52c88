//! Makes the arrays whose checks Arrow would repeat value by value.
//!
//! The builders have made those checks block by block, while the bytes were in the cache. Debug
//! builds, and so all tests, let Arrow check again.

#![allow(unsafe_code)]

use arrow_array::types::{GenericBinaryType, GenericStringType, UInt32Type};
use arrow_array::{
    ArrayRef, BinaryViewArray, DictionaryArray, GenericByteArray, OffsetSizeTrait, StringViewArray,
    UInt32Array,
};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use colfmt_common::decoded::validated_in_debug;

/// # Safety
///
/// `offsets` ascend within `data`, `nulls` has a bit for each string, and each is UTF-8 if `text`.
pub(super) unsafe fn with_offsets<O: OffsetSizeTrait>(
    text: bool,
    offsets: Buffer,
    data: Buffer,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    // SAFETY: by the caller's promise.
    unsafe {
        let offsets = OffsetBuffer::<O>::new_unchecked(offsets.into());
        if text {
            validated_in_debug(GenericByteArray::<GenericStringType<O>>::new_unchecked(
                offsets, data, nulls,
            ))
        } else {
            validated_in_debug(GenericByteArray::<GenericBinaryType<O>>::new_unchecked(
                offsets, data, nulls,
            ))
        }
    }
}

/// # Safety
///
/// `views` are valid for `buffers`, `nulls` has a bit for each string, and each is UTF-8 if `text`.
pub(super) unsafe fn with_views(
    text: bool,
    views: Buffer,
    buffers: Vec<Buffer>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let views = views.into();
    let buffers = buffers.into();
    // SAFETY: by the caller's promise.
    unsafe {
        if text {
            validated_in_debug(StringViewArray::new_unchecked(views, buffers, nulls))
        } else {
            validated_in_debug(BinaryViewArray::new_unchecked(views, buffers, nulls))
        }
    }
}

/// # Safety
///
/// The `keys` that are not null lie within `values`.
pub(super) unsafe fn with_keys(keys: UInt32Array, values: ArrayRef) -> ArrayRef {
    // SAFETY: by the caller's promise.
    validated_in_debug(unsafe { DictionaryArray::<UInt32Type>::new_unchecked(keys, values) })
}
