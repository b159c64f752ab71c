//! IAM's query API, signed with the operator's usual credentials.

use anyhow::{Context, Result, bail, ensure};
use reqsign::aws::{DefaultSigner, default_signer};
use reqwest::{Client, Url};
use serde_json::Value;
use sidekey_injector::clouds::aws::partition_of_region;
use sidekey_injector::pod::items;

use crate::trust::accounts::Accounts;
use crate::trust::http::{self, Call, MOST_PAGES};
use crate::trust::{fingerprint, variable};

pub type Parameters = Vec<(String, String)>;

pub struct Iam {
    service: Service,
    partition: String,
    account: String,
}

struct Service {
    name: &'static str,
    version: &'static str,
    url: Url,
    signer: DefaultSigner,
    client: Client,
}

impl Iam {
    /// `None` if the file does not use AWS, and did not before.
    pub async fn connect(accounts: &Accounts<'_>) -> Result<Option<Self>> {
        let mut sections = accounts.now_and_before().filter_map(|it| it.aws.as_ref()).peekable();
        if sections.peek().is_none() {
            return Ok(None);
        }
        let own_region = || ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(variable);
        let region = sections.find_map(|it| it.region.clone()).or_else(own_region).unwrap_or("us-east-1".into());
        let (domain, iam_host, iam_region) = match partition_of_region(&region) {
            "aws" => ("amazonaws.com", "iam.amazonaws.com", "us-east-1"),
            "aws-cn" => ("amazonaws.com.cn", "iam.cn-north-1.amazonaws.com.cn", "cn-north-1"),
            "aws-us-gov" => ("amazonaws.com", "iam.us-gov.amazonaws.com", "us-gov-west-1"),
            _ if ["AWS_ENDPOINT_URL_IAM", "AWS_ENDPOINT_URL"].iter().any(|name| variable(name).is_some()) => {
                ("invalid", "iam.invalid", &*region)
            }
            other => bail!("for the partition {other}, set AWS_ENDPOINT_URL_IAM and AWS_ENDPOINT_URL_STS"),
        };
        let service = |name: &'static str, version, host: &str, region: &str| {
            let url = http::endpoint(
                &[&format!("AWS_ENDPOINT_URL_{}", name.to_uppercase()), "AWS_ENDPOINT_URL"],
                &format!("https://{host}/"),
            )?;
            anyhow::Ok(Service { name, version, url, signer: default_signer(name, region), client: http::client()? })
        };
        let caller = service("sts", "2011-06-15", &format!("sts.{region}.{domain}"), &region)?
            .call("GetCallerIdentity", &[], &[])
            .await?;
        let ["arn", partition, _, _, account, ..] =
            caller["Arn"].as_str().unwrap_or_default().split(':').collect::<Vec<_>>()[..]
        else {
            bail!("AWS STS did not say which account these credentials belong to");
        };
        Ok(Some(Self {
            service: service("iam", "2010-05-08", iam_host, iam_region)?,
            partition: partition.into(),
            account: account.into(),
        }))
    }

    pub fn arn(&self, resource: &str) -> String {
        format!("arn:{}:iam::{}:{resource}", self.partition, self.account)
    }

    pub async fn get(&self, action: &str, parameters: &[(&str, &str)]) -> Result<Value> {
        self.service.call(action, parameters, &[]).await
    }

    /// Every page's items of the list `field`.
    pub async fn list(&self, action: &str, parameters: &[(&str, &str)], fields: &[&str]) -> Result<Vec<Value>> {
        let (mut all, mut marker) = (Vec::new(), None::<String>);
        for _ in 0..MOST_PAGES {
            let parameters: Vec<_> =
                parameters.iter().copied().chain(marker.as_deref().map(|it| ("Marker", it))).collect();
            let page = self.get(action, &parameters).await?;
            all.extend(fields.iter().flat_map(|field| items(&page[field])).cloned());
            if page["IsTruncated"] != "true" {
                return Ok(all);
            }
            marker = page["Marker"].as_str().map(str::to_owned);
        }
        bail!("iam:{action} has more than {MOST_PAGES} pages")
    }

    pub async fn change(&self, action: &'static str, parameters: Parameters) -> Result<()> {
        let parameters: Vec<_> = parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let removes = ["Delete", "Detach", "Untag"].iter().any(|verb| action.starts_with(verb));
        // IAM takes some seconds to see its own changes.
        let patient_with: &[&str] = match action {
            _ if removes => &["DeleteConflict", "ConcurrentModification"],
            "CreateRole" | "UpdateAssumeRolePolicy" => &["MalformedPolicyDocument", "ConcurrentModification"],
            _ => &["NoSuchEntity", "ConcurrentModification"],
        };
        let result = self.service.call(action, &parameters, patient_with).await;
        if removes { http::found(result).map(drop) } else { result.map(drop) }
    }
}

impl Service {
    async fn call(&self, action: &str, parameters: &[(&str, &str)], patient_with: &[&str]) -> Result<Value> {
        let fields = [("Action", action), ("Version", self.version)];
        let body =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).extend_pairs(parameters).finish();
        let request = async || {
            let builder =
                hyper::Request::post(self.url.as_str()).header("content-type", "application/x-www-form-urlencoded");
            let (mut head, ()) =
                builder.header("x-amz-content-sha256", fingerprint(&[&body], 64)).body(())?.into_parts();
            self.signer
                .sign(&mut head, None)
                .await
                .context("no AWS credentials were found; log in as you would for the AWS CLI")?;
            Ok(hyper::Request::from_parts(head, body.clone()).try_into()?)
        };
        let permission = format!("{}:{action}", self.name);
        let text = Call { permission: &permission, patient_with, read_error }.send(&self.client, request).await?;
        let mut reply = from_xml(&text).unwrap_or_default();
        ensure!(reply.is_object(), "{permission}: the reply is not AWS's; check the endpoint");
        Ok(reply[format!("{action}Result")].take())
    }
}

fn read_error(body: &str) -> Option<(String, String)> {
    let error = &from_xml(body)?["Error"];
    Some((error["Code"].as_str()?.into(), error["Message"].as_str().unwrap_or_default().into()))
}

/// Elements become objects, and `<member>` elements a list.
fn from_xml(text: &str) -> Option<Value> {
    fn convert(node: roxmltree::Node<'_, '_>) -> Value {
        let children = node.children().filter(roxmltree::Node::is_element);
        match node.first_element_child() {
            None => node.text().unwrap_or_default().trim().into(),
            Some(first) if first.tag_name().name() == "member" => children.map(convert).collect(),
            Some(_) => children.map(|child| (child.tag_name().name(), convert(child))).collect(),
        }
    }
    roxmltree::Document::parse(text.trim_start()).ok().map(|document| convert(document.root_element()))
}
