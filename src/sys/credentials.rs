//! Hides the secrets that an address can hold, before it is shown or stored. It does no I/O.
//!
//! A token may be the password or the user name, so both go. So does the query, which is how a
//! bucket's signed address carries its signature.

use url::Url;

const MASK: &str = "***@";

/// The address without its secrets. Text that is no URL, such as a path, is returned as it is.
///
/// This works on the text, so that it also serves for `{region}` and for a mistyped address.
pub fn masked(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else {
        return address.into();
    };
    // An `@` in a path is harmless. In an address that does not parse, or that has more slashes
    // before its host, there is no telling where the path starts.
    let host_end = match rest.find(['/', '?', '#']) {
        Some(end) if end > 0 && Url::parse(address).is_ok() => end,
        _ => rest.len(),
    };
    let (mask, public) = match rest[..host_end].rfind('@') {
        Some(at) => (MASK, &rest[at + 1..]),
        None => ("", rest),
    };
    let without_query = public.split(['?', '#']).next().unwrap_or_default();
    format!("{scheme}://{mask}{without_query}")
}

/// Masks each address in a list like `first, second`.
pub fn masked_list(addresses: &str) -> String {
    let masked: Vec<_> = addresses.split(", ").map(masked).collect();
    masked.join(", ")
}

pub fn has_secrets(address: &str) -> bool {
    masked(address) != address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn user_names_passwords_and_queries_go() {
        for (address, shown) in [
            ("https://token@host/r", "https://***@host/r"),
            ("https://token:x-oauth-basic@host", "https://***@host"),
            ("https://me@site:token@host/r", "https://***@host/r"),
            ("https://host/r?sig=token#token", "https://host/r"),
            ("https://host?to=a@token", "https://host"),
            ("https://token@b-{region}/r", "https://***@b-{region}/r"),
            ("https://me:to/ken@host/r", "https://***@host/r"),
            ("https:///token@host/r", "https://***@host/r"),
        ] {
            assert_eq!(masked(address), shown);
            assert!(has_secrets(address) && !has_secrets(shown), "{address}");
        }
    }

    #[test]
    fn other_text_stays() {
        for text in ["https://host/@site/r", "/srv/a@b?c", "this binary"] {
            assert_eq!(masked(text), text);
        }
    }

    #[test]
    fn each_mirror_of_a_list_is_masked() {
        let list = "https://token@a/r, /srv/r, https://token:***@b";
        assert_eq!(masked_list(list), "https://***@a/r, /srv/r, https://***@b");
    }
}
