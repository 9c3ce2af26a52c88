//! The module's allocator.

#![allow(unsafe_code)]

/// Results are kept, so a scan takes new memory all the time, and mimalloc does not hand freed
/// memory straight back to the system. It holds its locks across a fork.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// colfmt asks for huge pages itself, where they pay. This runs when the module is loaded: before
/// mimalloc reserves memory, but after it has started. Had it started with this setting, it would
/// have turned huge pages off for the whole process.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static USE_SMALL_PAGES: extern "C" fn() = {
    extern "C" fn use_small_pages() {
        // SAFETY: no other thread can use this allocator yet.
        unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_allow_thp, 0) };
        // Four of mimalloc's slices, which lie within one of its arenas.
        colfmt::embed::map_memory_in_stretches(256 << 10);
    }
    use_small_pages
};
