//! Classifies what an agent asks for, away from the daemon's loop, since that looks at the disk.

use std::{sync::Arc, time::Duration};

use tokio::task::spawn_blocking;

use crate::{
    model::{Action, Class, Destination, FileDiff, FileStatus, HostPattern, Need, limits},
    policy::{Assessment, Classifier, Finding},
    workspace,
};

/// Only a disk that hangs takes this long.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Assessed {
    pub assessment: Assessment,
    pub needs: Vec<Need>,
    /// The hosts that the action names, each with the class of the part that names it.
    pub hosts: Vec<(Class, HostPattern)>,
    pub caution: Option<String>,
    pub classifier: Arc<Classifier>,
}

impl std::fmt::Debug for Assessed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.assessment.fmt(f)
    }
}

pub async fn assess(action: &Action, classifier: &Arc<Classifier>) -> Assessed {
    let (own, judge) = (action.clone(), classifier.clone());
    let work = move || {
        let assessment = judge.assess(&own);
        let hosts = match own {
            // Whatever lets a fetch go ahead has seen its host.
            Action::Web { target } => {
                let to = Destination::of_url(&target);
                to.iter().flat_map(HostPattern::around).map(|host| (Class::Risky, host)).collect()
            }
            _ => assessment.hosts(),
        };
        (assessment, hosts)
    };
    let (assessment, hosts) = match tokio::time::timeout(TIMEOUT, spawn_blocking(work)).await {
        Ok(Ok(found)) => found,
        _ => (Assessment::of(Finding::opaque("could not be checked")), Vec::new()),
    };
    Assessed {
        caution: None,
        needs: classifier.needs(&assessment),
        assessment,
        hosts,
        classifier: classifier.clone(),
    }
}

/// Turns a file's whole new content into a diff against what is there now.
pub async fn compare_written(action: &mut Action, classifier: &Arc<Classifier>) {
    let Action::Edit { files } = action else { return };
    let (mut own, classifier) = (files.clone(), classifier.clone());
    let work = spawn_blocking(move || {
        for file in own.iter_mut().filter(|file| file.status == FileStatus::Written) {
            compare(file, &classifier);
        }
        own
    });
    if let Ok(Ok(compared)) = tokio::time::timeout(TIMEOUT, work).await {
        *files = compared;
    }
}

fn compare(file: &mut FileDiff, classifier: &Classifier) {
    if file.path.symlink_metadata().is_err() {
        return file.status = FileStatus::Added;
    }
    // The old content would be stored with the approval, so a secret's stays unread.
    let reading = classifier.assess(&Action::read(file.path.clone()));
    let old =
        (reading.worst().class == Class::Read).then(|| workspace::read_start(&file.path, limits::TEXT).ok());
    if let Some(old) = old.flatten().filter(|old| old.len() < limits::TEXT) {
        let new: String = file.diff.split_inclusive('\n').filter_map(|line| line.strip_prefix('+')).collect();
        *file =
            FileDiff::between(file.path.clone(), FileStatus::Modified, &String::from_utf8_lossy(&old), &new);
    }
}
