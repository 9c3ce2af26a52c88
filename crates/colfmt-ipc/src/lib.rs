//! Arrow record batches out over Arrow IPC without copies, and in again.
