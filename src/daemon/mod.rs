//! Start-up, shutdown, scheduler and workers.
