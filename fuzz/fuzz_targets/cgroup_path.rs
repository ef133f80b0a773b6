//! Whatever a path is taken for, the names in it are ones that the feed accepts.

#![no_main]

use headroom_agent::{Role, Scope};

libfuzzer_sys::fuzz_target!(|path: &str| {
    for scope in [Scope::Pods, Scope::Host] {
        path.split('/').try_fold((Role::Branch, ""), |(parent, own_name), name| {
            let role = parent.child(own_name, name, scope)?;
            match &role {
                Role::Pod(uid) => check(uid.as_str()),
                Role::Container(id) | Role::Standalone(Some(id)) => check(id.as_str()),
                Role::Stray(uid, id) => [uid.as_str(), id.as_str()].into_iter().for_each(check),
                _ => {}
            }
            Some((role, name))
        });
    }
});

fn check(name: &str) {
    assert!((32..=64).contains(&name.len()));
    assert!(name.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'));
}
