//! Tells who wrote a line, from the prefixes that launchers and libraries put before a message.

const MAX_NAME: usize = 253;
/// Launchers' prefixes are among this many words.
const MAX_PREFIXES: usize = 8;

#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub struct Speaker {
    /// The host as NCCL, UCX or Open MPI name it.
    pub host: Option<String>,
    pub pid: Option<u32>,
    /// The host, pod or address that pdsh, kubectl, Ray or syslog put in front.
    pub label: Option<String>,
    /// The number from srun or mpirun. One task may start many ranks.
    pub task: Option<u32>,
    /// PyTorch's rank.
    pub rank: Option<u32>,
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '-' | '.' | '_')
}

/// Such a name is also safe as a word of a suggested command.
fn is_name(word: &str) -> bool {
    word.len() <= MAX_NAME
        && word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.chars().all(is_in_name)
        && !word.bytes().all(|byte| byte.is_ascii_digit())
}

fn name(word: &str) -> Option<String> {
    is_name(word).then(|| word.into())
}

/// NCCL's `gpu-01:1200:1261`, at the end of a text.
fn nccl_process(text: &str) -> Option<(&str, u32)> {
    let (rest, thread) = text.rsplit_once(':')?;
    thread.parse::<u32>().ok()?;
    let (rest, pid) = rest.rsplit_once(':')?;
    let before = rest.trim_end_matches(is_in_name);
    let mut host = &rest[before.len()..];
    // A log in JSON has `\n` for the line break that NCCL puts before a warning.
    if before.ends_with('\\') {
        host = host.get(1..)?;
    }
    (is_name(host) && !is_date(host)).then_some((host, pid.parse().ok()?))
}

fn is_date(word: &str) -> bool {
    word.starts_with("20") && word.as_bytes().get(4) == Some(&b'-')
}

/// `gpu-02:21870:0` from UCX, or `gpu-02:21870` from Open MPI.
fn ucx_process(inside: &str) -> Option<(&str, u32)> {
    let mut parts = inside.split(':');
    let (host, pid) = (parts.next()?, parts.next()?);
    let is_source_file = [".py", ".c", ".cc", ".cpp", ".cu", ".h", ".go", ".rs"]
        .iter()
        .any(|ending| host.ends_with(ending));
    (is_name(host) && !is_source_file && !is_date(host)).then_some((host, pid.trim().parse().ok()?))
}

/// Whether the first word of a line, which had a colon, is pdsh's host rather than a program.
fn is_pdsh_host(word: &str, rest: &str) -> bool {
    let programs = ["kernel", "mlx", "python", "rank", "pt_"];
    if programs.iter().any(|program| word.starts_with(program)) {
        return false;
    }
    let has_kernel_stamp = rest.starts_with(" [") && word == word.to_ascii_lowercase();
    has_kernel_stamp || word.contains(|letter: char| letter.is_ascii_digit())
}

impl Speaker {
    /// `before` is the line up to the opening bracket.
    fn read_bracket(&mut self, before: &str, inside: &str) {
        if let Ok(number) = inside.parse::<u32>() {
            // NCCL puts its GPU's number after the process, and MPICH starts a line with the rank.
            if let Some((host, pid)) = before.strip_suffix(' ').and_then(nccl_process) {
                (self.host, self.pid) = (Some(host.into()), Some(pid));
            } else if before.is_empty() {
                self.task = Some(number);
            }
        } else if let Some(path) = inside.strip_prefix("pod/") {
            self.label = path.split('/').next().and_then(name);
        } else if let Some(Ok(rank)) = inside.strip_prefix("rank").map(str::parse) {
            self.rank = Some(rank);
        } else if let Some((job, task)) = inside.split_once(',')
            && (job.contains('@') || job.parse::<u32>().is_ok())
        {
            self.task = self.task.or(task.parse().ok());
        } else if let Some((host, pid)) = ucx_process(inside) {
            (self.host, self.pid) = (Some(host.into()), Some(pid));
        }
    }

    fn read_words(&mut self, head: &str) {
        let mut rest = head.trim_start();
        let mut previous = ["", ""];
        for place in 0..MAX_PREFIXES {
            let (word, after) = rest.split_at(rest.find(' ').unwrap_or(rest.len()));
            if let Some(address) = word.strip_prefix("ip=") {
                self.label = address.split(')').next().and_then(name);
            } else if let Some(word) = word.strip_suffix(':') {
                let follows_time = place == 0 || (place <= 2 && is_time(previous[1]));
                if let Ok(task) = word.parse() {
                    if follows_time || (place == 1 && self.label.is_some()) {
                        self.task = Some(task);
                    }
                } else if follows_time && is_pdsh_host(word, after) {
                    self.label = name(word);
                } else if is_time(previous[0]) && (word == "kernel" || word.ends_with(']')) {
                    // Syslog has the time, the host and the program.
                    self.label = name(previous[1]).or(self.label.take());
                }
            }
            previous = [previous[1], word];
            rest = after.trim_start();
        }
    }

    /// `head` is the line up to the message.
    pub fn of(head: &str) -> Self {
        let mut speaker = Self::default();
        speaker.read_words(head);
        let mut open = None;
        for at in memchr::memchr2_iter(b'[', b']', head.as_bytes()) {
            if head.as_bytes()[at] == b'[' {
                open = Some(at);
            } else if let Some(open) = open.take() {
                speaker.read_bracket(&head[..open], &head[open + 1..at]);
            }
        }
        speaker
    }
}

/// Whether a word holds something like `10:15:04`, and not like `0000:41:00.0`.
fn is_time(word: &str) -> bool {
    let Some((before, after)) = word.split_once(':') else {
        return false;
    };
    let hour = before.bytes().rev().take_while(u8::is_ascii_digit).count();
    hour == 2 && after.as_bytes().get(2) == Some(&b':')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(head: &str) -> String {
        let speaker = Speaker::of(head);
        let parts = [
            speaker.label.map(|label| format!("label {label}")),
            speaker.task.map(|task| format!("task {task}")),
            speaker.rank.map(|rank| format!("rank {rank}")),
            speaker.host.map(|host| format!("host {host}")),
        ];
        crate::types::text::join(parts.into_iter().flatten(), ", ")
    }

    #[test]
    fn each_prefix_is_read() {
        for (head, expected) in [
            ("  12: gpu-01:20:21 [0] NCCL ", "task 12, host gpu-01"),
            ("[1,3]<stdout>:n4:20:21 [7] ", "task 3, host n4"),
            ("[prterun-n1-77@1,3]<stderr>: ", "task 3"),
            ("[3] n4:20:21 [1] ", "task 3, host n4"),
            ("[default0]:[2026-01-12 10:15:34] A_b:2:3 [0] ", "host A_b"),
            ("2: [rank17]:[E112 04:40:10.1 P.cpp:6] ", "task 2, rank 17"),
            ("[pod/w-0/main] 2026-01-12T10:15:04.1Z ", "label w-0"),
            ("n5.example: [ 88.1] mlx5_core ", "label n5.example"),
            ("alpha: [ 88.1] mlx5_core ", "label alpha"),
            ("10.0.0.3: n3:2:3 [0] ", "label 10.0.0.3, host n3"),
            ("Jan  2 08:10:02 alpha kernel: [ 88.1] ", "label alpha"),
            ("2026-01-12T08:10:02+00:00 n1 python[7]: ", "label n1"),
            ("2026-01-12 08:10:02 5: ", "task 5"),
            ("(Worker pid=4, ip=10.0.0.3) ", "label 10.0.0.3"),
            ("[1767000300.5] [prefill-0:702  :0] ", "host prefill-0"),
            ("{\"log\":\"\\nn3:2:3 [0] ", "host n3"),
            ("ERROR 01-12 09:25:01 [core.py:396] ", ""),
            ("[2026-01-12T10:15:34] 2026-01-12T10:15:34 [0] ", ""),
            ("RuntimeError: ", ""),
            ("mlx5: ", ""),
            ("mlx5_core 0000:41:00.0 eth2: ", ""),
            ("LNetError: 1810:0:(o2iblnd_cb.c:3209:kiblnd()) ", ""),
            ("[pod/$(reboot)/main] ", ""),
        ] {
            assert_eq!(described(head), expected, "{head}");
        }
    }
}
