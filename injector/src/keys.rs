//! Every label and annotation that sidekey reads or writes.

pub const PREFIX: &str = "sidekey.dev/";
pub const INJECT_LABEL: &str = "sidekey.dev/inject";
/// On the webhook's own pods, which it must never gate.
pub const WEBHOOK_LABEL: &str = "sidekey.dev/webhook";
pub const STATUS: &str = "sidekey.dev/status";
/// On a service account: the annotations that `sidekey trust` wrote there.
pub const TRUST_KEYS: &str = "sidekey.dev/trust-keys";
pub const AWS_ROLE: &str = "sidekey.dev/aws-role-arn";
pub const EKS_ROLE: &str = "eks.amazonaws.com/role-arn";
pub const GCP_PROVIDER: &str = "sidekey.dev/gcp-provider";
pub const GCP_ACCOUNT: &str = "iam.gke.io/gcp-service-account";

pub const AZURE_PREFIX: &str = "azure.workload.identity/";
pub const AZURE_LABEL: &str = "azure.workload.identity/use";
pub const AZURE_CLIENT_ID: &str = "azure.workload.identity/client-id";
pub const AZURE_TENANT_ID: &str = "azure.workload.identity/tenant-id";
pub const AZURE_EXPIRATION: &str = "azure.workload.identity/service-account-token-expiration";
pub const AZURE_SKIP: &str = "azure.workload.identity/skip-containers";
pub const AZURE_SIDECAR: &str = "azure.workload.identity/inject-proxy-sidecar";
pub const AZURE_PORT: &str = "azure.workload.identity/proxy-sidecar-port";

/// Under [`PREFIX`], and looked up on the pod, its service account, its namespace, then the installation.
pub const LAYERED: [&str; 32] = [
    "proxy-cpu-request",
    "proxy-cpu-limit",
    "proxy-memory-request",
    "proxy-memory-limit",
    "proxy-ephemeral-storage-request",
    "proxy-ephemeral-storage-limit",
    "init-cpu-request",
    "init-cpu-limit",
    "init-memory-request",
    "init-memory-limit",
    "init-ephemeral-storage-request",
    "init-ephemeral-storage-limit",
    "mode",
    "native-sidecar",
    "drain-seconds",
    "prefetch",
    "forward",
    "forward-methods",
    "require-metadata-header",
    "admin-port",
    "log-level",
    "https-proxy",
    "no-proxy",
    "ca-bundle",
    "ca-configmap",
    "azure-identities",
    "aws-region",
    "aws-audience",
    "aws-session-duration",
    "aws-imdsv1",
    "gcp-provider",
    "gcp-project",
];
