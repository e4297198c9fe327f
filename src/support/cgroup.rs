//! The memory that Linux control groups leave to this process.
//!
//! sysinfo reports an ancestor's limit with the usage of the process's own group, which omits
//! sibling groups and tmpfs. Its `free_memory` counts the reclaimable page cache as used.

use std::fs;
use std::path::{Path, PathBuf};

/// The names that differ between the two versions of the memory controller.
struct Controller {
    filesystem: &'static str,
    /// The name in `/proc/self/cgroup` and in the mount options. Version 2 has none.
    name: &'static str,
    limit_file: &'static str,
    /// The keys of `memory.stat` for anonymous memory and for tmpfs, descendants included.
    usage_keys: [&'static str; 2],
}

const CONTROLLERS: [Controller; 2] = [
    Controller {
        filesystem: "cgroup",
        name: "memory",
        limit_file: "memory.limit_in_bytes",
        usage_keys: ["total_rss", "total_shmem"],
    },
    Controller {
        filesystem: "cgroup2",
        name: "",
        limit_file: "memory.max",
        usage_keys: ["anon", "shmem"],
    },
];

/// The minimum of limit minus usage, in bytes, over the cgroup of the process and its ancestors.
/// `process_directory` is `/proc/self`. Returns `None` if there is no limit.
pub(crate) fn read_available_bytes(process_directory: &Path) -> Option<u64> {
    let memberships = read_text(&process_directory.join("cgroup"))?;
    let mounts = read_text(&process_directory.join("mountinfo"))?;
    let read_minimum = |controller: &Controller| {
        let (mount_point, group) = controller.find_group(&memberships, &mounts)?;
        let directories = group.ancestors().map(|ancestor| mount_point.join(ancestor));
        directories.filter_map(|directory| controller.read_headroom(&directory)).min()
    };
    CONTROLLERS.iter().filter_map(read_minimum).min()
}

impl Controller {
    /// The hierarchy's mount point, and the group's path relative to it. The formats are those of
    /// cgroups(7) and proc_pid_mountinfo(5).
    fn find_group(&self, memberships: &str, mounts: &str) -> Option<(PathBuf, PathBuf)> {
        let is_listed = |names: &str| names.split(',').any(|name| name == self.name);
        let group = memberships.lines().find_map(|line| {
            let (names, path) = line.split_once(':')?.1.split_once(':')?;
            is_listed(names).then_some(Path::new(path))
        })?;
        // A later mount hides an earlier one at the same mount point.
        mounts.lines().rev().find_map(|line| {
            let (mount, superblock) = line.split_once(" - ")?;
            let (filesystem, options) = (superblock.split(' ').next()?, line.rsplit(' ').next()?);
            if filesystem != self.filesystem || !(self.name.is_empty() || is_listed(options)) {
                return None;
            }
            let unescape = |field: &str| field.replace(r"\040", " ").replace(r"\134", r"\");
            let mut paths = mount.split(' ').skip(3).map(unescape);
            let (root, mount_point) = (paths.next()?, paths.next()?);
            Some((mount_point.into(), group.strip_prefix(root).ok()?.into()))
        })
    }

    /// Limit minus usage of the group at `directory`, or `None` if its limit is absent or `max`.
    fn read_headroom(&self, directory: &Path) -> Option<u64> {
        let limit: u64 = read_text(&directory.join(self.limit_file))?.trim().parse().ok()?;
        let statistics = read_text(&directory.join("memory.stat")).unwrap_or_default();
        let usage = statistics
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(key, _)| self.usage_keys.contains(key))
            .filter_map(|(_, value)| value.parse::<u64>().ok());
        Some(usage.fold(limit, u64::saturating_sub))
    }
}

/// The paths of unrelated mounts need not be UTF-8.
fn read_text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

#[cfg(all(test, feature = "io"))]
mod tests {
    use super::*;

    /// `ROOT` in the contents of `files` stands for the directory that holds them.
    fn read_from_files(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content.replace("ROOT", root.path().to_str().unwrap())).unwrap();
        }
        read_available_bytes(root.path())
    }

    #[test]
    fn version_2_counts_siblings_and_tmpfs_but_not_the_page_cache() {
        let read_with_limits = |job_limit, step_limit| {
            read_from_files(&[
                ("cgroup", "0::/job/step\n"),
                ("mountinfo", "30 2 0:26 / ROOT/v2 rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"),
                ("v2/job/memory.max", job_limit),
                ("v2/job/memory.stat", "anon 500\nfile 450\nshmem 200\nanon_thp 100\n"),
                ("v2/job/step/memory.max", step_limit),
                ("v2/job/step/memory.stat", "anon 10\nfile 30\nshmem 20\n"),
            ])
        };
        assert_eq!(read_with_limits("1000\n", "max\n"), Some(300));
        assert_eq!(read_with_limits("1000\n", "800\n"), Some(300));
        assert_eq!(read_with_limits("1000\n", "100\n"), Some(70));
        assert_eq!(read_with_limits("600\n", "max\n"), Some(0));
        assert_eq!(read_with_limits("max\n", "max\n"), None);
    }

    #[test]
    fn version_1_is_found_under_a_container_mount() {
        let mounts = "40 36 0:36 /pod ROOT/v\\0401 rw - cgroup cgroup rw,memory\n\
                      41 36 0:37 /pod ROOT/cpu rw - cgroup cgroup rw,cpu\n\
                      42 36 0:38 / ROOT/unified rw - cgroup2 cgroup2 rw\n";
        let actual = read_from_files(&[
            ("cgroup", "5:cpu:/pod\n4:memory:/pod/task\n0::/\n"),
            ("mountinfo", mounts),
            ("v 1/memory.limit_in_bytes", "1000\n"),
            ("v 1/memory.stat", "rss 1\ntotal_cache 500\ntotal_rss 400\ntotal_shmem 150\n"),
            ("v 1/task/memory.limit_in_bytes", "9223372036854771712\n"),
        ]);
        assert_eq!(actual, Some(450));
    }
}
