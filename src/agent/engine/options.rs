//! The circumstances of a pass, as plain data.

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Options {
    /// Write even what would disturb running jobs.
    pub disrupt: bool,
    /// No person is at work, so the host may be half booted.
    pub unattended: bool,
    pub vendor_tools: VendorTools,
    /// Have the kernel ask the gateways now, and wait for their answers.
    pub ask_gateways: bool,
    /// The command writes anyway, so it may make rdma_cm's folder in order to read it.
    pub may_create_folders: bool,
    /// The writes may have to be taken back, so none is made that the undo log lacks.
    pub is_gated: bool,
    /// It follows the undo of a change.
    pub goes_back: bool,
}

impl Options {
    /// A generation's first pass notes the values that are right, so that no later drift is taken for them.
    pub fn notes_right_values(self) -> bool {
        self.is_gated || self.goes_back
    }

    pub fn of_service() -> Self {
        Self {
            unattended: true,
            ..Self::default()
        }
    }
}

/// Whether to run mlxreg, hccn_tool and their like, which are slow.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum VendorTools {
    #[default]
    Run,
    Skip,
}

/// A pass has two halves, which the service runs on separate threads.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lane {
    /// Settings that are read straight from the kernel, which also announces their changes.
    #[default]
    Kernel,
    /// Settings that need firmware, a vendor's tool or a walk over PCI, and so may be slow or hang.
    Tools,
}

impl Lane {
    pub const BOTH: [Self; 2] = [Self::Kernel, Self::Tools];
}
