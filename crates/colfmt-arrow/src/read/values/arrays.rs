//! Makes the arrays whose checks Arrow would repeat value by value.
//!
//! The builders have made those checks block by block, while the bytes were in the cache. Debug
//! builds, and so all tests, let Arrow check again.

#![allow(unsafe_code)]

use std::sync::Arc;

use arrow_array::types::{
    BinaryViewType, ByteViewType, GenericBinaryType, GenericStringType, StringViewType, UInt32Type,
};
use arrow_array::{
    Array, ArrayRef, DictionaryArray, GenericByteArray, GenericByteViewArray, OffsetSizeTrait,
    UInt32Array,
};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};

fn checked_in_debug(array: impl Array + 'static) -> ArrayRef {
    debug_assert_eq!(array.to_data().validate_full().map_err(|error| error.to_string()), Ok(()));
    Arc::new(array)
}

/// The caller has summed `offsets` from the lengths in `data`, and checked text to be UTF-8.
pub(super) fn with_offsets<O: OffsetSizeTrait>(
    text: bool,
    offsets: Buffer,
    data: Buffer,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    // SAFETY: as the caller has seen to.
    unsafe {
        let offsets = OffsetBuffer::<O>::new_unchecked(offsets.into());
        if text {
            checked_in_debug(GenericByteArray::<GenericStringType<O>>::new_unchecked(
                offsets, data, nulls,
            ))
        } else {
            checked_in_debug(GenericByteArray::<GenericBinaryType<O>>::new_unchecked(
                offsets, data, nulls,
            ))
        }
    }
}

/// The caller has made `views` of strings within `buffers`, and checked text to be UTF-8.
pub(super) fn with_views(
    text: bool,
    views: Buffer,
    buffers: Vec<Buffer>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    fn typed<T: ByteViewType>(
        views: Buffer,
        buffers: Vec<Buffer>,
        nulls: Option<NullBuffer>,
    ) -> ArrayRef {
        // SAFETY: as the caller of `with_views` has seen to.
        checked_in_debug(unsafe {
            GenericByteViewArray::<T>::new_unchecked(views.into(), buffers.into(), nulls)
        })
    }
    if text {
        typed::<StringViewType>(views, buffers, nulls)
    } else {
        typed::<BinaryViewType>(views, buffers, nulls)
    }
}

/// The caller has checked the `keys` that are not null against the length of `values`.
pub(super) fn with_keys(keys: UInt32Array, values: ArrayRef) -> ArrayRef {
    // SAFETY: as the caller has seen to.
    Arc::new(unsafe { DictionaryArray::<UInt32Type>::new_unchecked(keys, values) })
}
