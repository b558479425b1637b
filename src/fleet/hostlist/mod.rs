//! Expands host ranges such as `gpu[001-010]`, as Slurm writes them, and folds names back into
//! ranges without loss. It does no I/O.

mod expand;
mod fold;
mod pattern;

pub use expand::{Expander, Mention, Names, expand_into, patterns};
pub use fold::{fold, order};
pub use pattern::{MAX_HOSTS, is_host_name, too_many};

#[cfg(test)]
mod tests {
    use super::expand::expand;
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn padding_and_bracket_lists_survive() {
        for (list, count, folded) in [
            ("a001,a2", 2, "a[2,001]"),
            ("a[01:05:2],b[1-5/4]", 5, "a[01,03,05],b[1,5]"),
            ("r[a:b]n[9:10]", 4, "ran[9-10],rbn[9-10]"),
            ("b04-[09-10]", 2, "b04-[09-10]"),
            (
                "n[001,003],r[1-2]n[01-02]",
                6,
                "n[001,003],r1n[01-02],r2n[01-02]",
            ),
            (
                "gpu[8-11].lan; login 10.0.0.[1-2]",
                7,
                "10.0.0.[1-2],gpu[8-11].lan,login",
            ),
        ] {
            let hosts = expand(list).unwrap();
            assert_eq!(
                (hosts.len(), fold(hosts.iter().map(String::as_str)).as_str()),
                (count, folded)
            );
        }
    }

    #[test]
    fn options_shell_text_and_huge_ranges_are_refused() {
        for list in [
            "-oProxyCommand=x",
            "a$(b)",
            "a[1",
            "a[2-1]",
            "a[]",
            "a[1-99999999999]",
            "a[1-9999]b[1-9999]",
        ] {
            assert!(expand(list).is_err(), "{list}");
        }
    }

    proptest::proptest! {
        #[test]
        fn folding_loses_nothing(
            mut names in proptest::collection::btree_set("[ab]{0,2}[019]{0,3}[.x]?[01]?", 0..40)
        ) {
            names.remove("");
            let again = expand(&fold(names.iter().map(String::as_str))).unwrap();
            proptest::prop_assert_eq!(again.len(), names.len());
            proptest::prop_assert_eq!(BTreeSet::from_iter(again), names);
        }

        #[test]
        fn any_text_gives_names_or_an_error(text in "[a0-9\\[\\],:/é -]{0,14}") {
            for name in expand(&text).unwrap_or_default() {
                proptest::prop_assert!(is_host_name(&name));
            }
        }
    }
}
