//! The allocator's tuning, for commands that relay large messages for a long time.

/// Makes glibc keep freed buffers of up to 8 MiB for the next message.
///
/// By default it hands them back to the system, and faulting their pages in again is two fifths of
/// the time of a 1 MiB call. It raises its thresholds to fit the largest block that it has seen freed,
/// so one block that is never touched does the work of `mallopt`. Other allocators ignore it.
pub(crate) fn keep_large_buffers() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(8 * 1024 * 1024)));
}
