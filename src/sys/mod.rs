//! The operating system: files, processes, netlink, HTTP and systemd.

pub mod archive;
pub mod files;
pub mod http;
pub mod lock;
pub mod netlink;
pub mod process;
pub mod retry;
mod root;
pub mod signals;
pub mod systemd;

pub use root::Root;

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// Maps `inputs` in order, on up to `width` threads.
pub fn in_parallel<T: Sync, U: Send>(
    inputs: &[T],
    width: usize,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    use std::sync::{Mutex, PoisonError, atomic};
    let (next, results) = (atomic::AtomicUsize::new(0), Mutex::new(Vec::new()));
    let worker = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, atomic::Ordering::Relaxed));
        for (position, input) in
            claimed.map_while(|position| Some((position, inputs.get(position)?)))
        {
            let result = work(input);
            results
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push((position, result));
        }
    };
    std::thread::scope(|scope| {
        // This thread works too, so a refused thread only costs time.
        (1..width.min(inputs.len()))
            .for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, worker)));
        worker();
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

pub fn side_by_side<A: Send, B>(
    first: impl Fn() -> A + Sync,
    second: impl FnOnce() -> B,
) -> (A, B) {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, &first);
        let second = second();
        // A refused thread only costs time.
        (
            thread
                .ok()
                .and_then(|thread| thread.join().ok())
                .unwrap_or_else(&first),
            second,
        )
    })
}
