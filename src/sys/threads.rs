//! Runs work on several threads, and waits for all of it.
//!
//! The calling thread always takes part. So if the system refuses a new thread, the work only
//! takes longer.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

/// Calls `work` for each input, on up to `width` threads, and returns the results in input order.
pub fn in_parallel<T: Sync, U: Send>(
    inputs: &[T],
    width: usize,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let next = AtomicUsize::new(0);
    let results = Mutex::new(Vec::new());
    let worker = || {
        loop {
            let position = next.fetch_add(1, Ordering::Relaxed);
            let Some(input) = inputs.get(position) else {
                return;
            };
            let result = work(input);
            let mut results = results.lock().unwrap_or_else(PoisonError::into_inner);
            results.push((position, result));
        }
    };
    thread::scope(|scope| {
        for _ in 1..width.min(inputs.len()) {
            let _ = thread::Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Runs both functions at the same time.
pub fn side_by_side<A: Send, B>(
    first: impl Fn() -> A + Sync,
    second: impl FnOnce() -> B,
) -> (A, B) {
    thread::scope(|scope| {
        let spawned = thread::Builder::new().spawn_scoped(scope, &first);
        let second_result = second();
        if let Ok(thread) = spawned
            && let Ok(first_result) = thread.join()
        {
            return (first_result, second_result);
        }
        (first(), second_result)
    })
}
