//! Role names, regions and partitions.

use reqwest::Url;

use crate::config;

#[derive(Debug)]
struct Partition {
    name: &'static str,
    region_prefix: &'static str,
    default_region: &'static str,
    domain: &'static str,
}

const fn partition(
    name: &'static str,
    region_prefix: &'static str,
    default_region: &'static str,
    domain: &'static str,
) -> Partition {
    Partition { name, region_prefix, default_region, domain }
}

/// The commercial partition is last, since it takes every other region.
static PARTITIONS: [Partition; 8] = [
    partition("aws-cn", "cn-", "cn-north-1", "amazonaws.com.cn"),
    partition("aws-us-gov", "us-gov-", "us-gov-west-1", "amazonaws.com"),
    partition("aws-eusc", "eusc-", "eusc-de-east-1", "amazonaws.eu"),
    partition("aws-iso", "us-iso-", "us-iso-east-1", "c2s.ic.gov"),
    partition("aws-iso-b", "us-isob-", "us-isob-east-1", "sc2s.sgov.gov"),
    partition("aws-iso-e", "eu-isoe-", "eu-isoe-west-1", "cloud.adc-e.uk"),
    partition("aws-iso-f", "us-isof-", "us-isof-south-1", "csp.hci.ic.gov"),
    partition("aws", "", "us-east-1", "amazonaws.com"),
];

#[derive(Debug)]
pub struct Role {
    pub arn: String,
    pub account: String,
    /// Without its path.
    pub name: String,
    partition: &'static Partition,
}

fn fits_a_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_+=,.@-".contains(character)
}

impl Role {
    pub fn parse(arn: &str) -> Result<Self, String> {
        let parsed = || {
            let ["arn", partition, "iam", "", account, resource] = arn.splitn(6, ':').collect::<Vec<_>>()[..] else {
                return None;
            };
            let partition = PARTITIONS.iter().find(|it| it.name == partition)?;
            let name = resource.strip_prefix("role/")?.rsplit('/').next()?;
            let sound = account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit());
            let sound = sound && (1..=64).contains(&name.len()) && name.chars().all(fits_a_name);
            sound.then(|| Self { arn: arn.into(), account: account.into(), name: name.into(), partition })
        };
        parsed().ok_or(format!("{arn:?} is not a role's ARN; write it as arn:aws:iam::123456789012:role/NAME"))
    }

    pub fn sts_endpoint(&self, region: Option<&str>) -> Result<Url, String> {
        let Partition { name, default_region, domain, .. } = self.partition;
        let region = region.unwrap_or(default_region);
        if PARTITIONS.iter().find(|it| region.starts_with(it.region_prefix)).is_none_or(|it| it.name != *name) {
            return Err(format!(
                "{region} is not in the role's partition, {name}; use a region such as {default_region}"
            ));
        }
        config::https_url(&format!("https://sts.{region}.{domain}/"))
    }
}

/// It becomes part of a host name, so it may hold no dot.
pub fn region(text: &str) -> Result<String, String> {
    let plain = text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    if plain { Ok(text.into()) } else { Err(format!("{text:?} is not a region; write it as eu-west-1")) }
}

pub fn session_duration(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|seconds| (900..=43_200).contains(seconds)).ok_or("use 900 to 43200 seconds".into())
}

/// The nearest name that STS accepts. A long pod name keeps its end, which is what tells replicas apart.
pub fn session_name(wanted: &str) -> String {
    let name: String = wanted.chars().map(|it| if fits_a_name(it) { it } else { '-' }).collect();
    format!("{:-<2}", &name[name.len().saturating_sub(64)..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_endpoint_is_regional_and_in_the_roles_partition() {
        let endpoint = |partition: &str, region| {
            let role = Role::parse(&format!("arn:{partition}:iam::123456789012:role/team/app")).unwrap();
            assert_eq!(role.name, "app");
            role.sts_endpoint(region).map(String::from)
        };
        assert_eq!(endpoint("aws", Some("eu-west-1")).unwrap(), "https://sts.eu-west-1.amazonaws.com/");
        assert_eq!(endpoint("aws-cn", None).unwrap(), "https://sts.cn-north-1.amazonaws.com.cn/");
        assert_eq!(endpoint("aws-us-gov", None).unwrap(), "https://sts.us-gov-west-1.amazonaws.com/");
        assert!(endpoint("aws-cn", Some("eu-west-1")).is_err() && endpoint("aws", Some("us-gov-west-1")).is_err());
        assert!(region("x.evil.test").is_err());
    }

    #[test]
    fn session_names_are_made_valid() {
        assert_eq!(session_name("a"), "a-");
        assert_eq!(session_name("team/app:é"), "team-app--");
        assert_eq!(session_name(&format!("{}-x7k2p", "n".repeat(200))), format!("{}-x7k2p", "n".repeat(58)));
    }
}
