"""Which tables `init` takes for stores of settings, cached values, sessions or jobs."""

import pytest

from binsync.cli.init.stores import store_reason
from binsync.model.schema import Column, Kind, Table, TableName

# A table, and then its columns. `#` marks a number, `@` a time, and `+` a long text or a BLOB; the others are short.
STORES = """
wp_options option_id# option_name option_value+ autoload
wp_2_options option_id# option_name option_value+ autoload
listing_options option_id# option_name option_value+ autoload
listing_usermeta umeta_id# user_id# meta_key meta_value+
wp_sitemeta meta_id# site_id# meta_key meta_value+
wp_usermeta umeta_id# user_id# meta_key meta_value+
wp_postmeta meta_id# post_id# meta_key meta_value+
wp_woocommerce_order_itemmeta meta_id# order_item_id# meta_key meta_value+
wp_woocommerce_sessions session_id# session_key session_value+ session_expiry#
wp_actionscheduler_actions action_id# hook status args schedule+
core_config_data config_id# scope scope_id# path value+ updated_at@
flag flag_id# flag_code state# flag_data+ last_update@
customer_entity_varchar value_id# attribute_id# entity_id# value
queue_message id# topic_name body+
config collection name data+
key_value collection name value+
key_value_expire collection name value+ expire#
variable name value+
users_data uid# module name value+ serialized#
cache_render cid data+ expire# created# serialized# tags+ checksum
queue item_id# name data+ expire# created#
batch bid# token timestamp# batch+
settings id# group name locked# payload+ created_at@
cache key value+ expiration#
jobs id# queue payload+ attempts# reserved_at# available_at#
failed_jobs id# uuid connection+ queue+ payload+ exception+ failed_at@
job_batches id name total_jobs# options+
sessions id user_id# ip_address user_agent+ payload+ last_activity#
telescope_entries sequence# uuid type content+
settings id# var value+ thing_id# thing_type
ar_internal_metadata key value created_at@ updated_at@
delayed_jobs id# priority# attempts# handler+ last_error+ locked_by queue
solid_queue_jobs id# queue_name class_name arguments+
solid_cache_entries id# key+ value+ key_hash# byte_size#
django_session session_key session_data+ expire_date@
constance_constance id# key value+
dynamic_preferences_globalpreferencemodel id# section name raw_value+
django_celery_results_taskresult id# task_id status result+ task_args+
my_table cache_key value+ expires@
oc_appconfig appid configkey configvalue+
ps_configuration id_configuration# id_shop# name value+
phpbb_config config_name config_value is_dynamic#
objectcache keyname value+ exptime@
SPRING_SESSION_ATTRIBUTES SESSION_PRIMARY_ID ATTRIBUTE_NAME ATTRIBUTE_BYTES+
SiteSettings Id# Title SmtpHost Extra+
catalog_settings id# name value
misc k v+
things name data+
properties id# prop_key text_value+
einstellungen id# name value description
user_attributes id# user_id# name value
extras id# tenant_id# key value
gateway_options id# gateway_id# name value
"""
ORDINARY = """
product_attributes id# product_id# name value
product_options id# product_id# store_id# name value
product_meta id# product_id# meta_key meta_value+
product_configurations id# product_id# color size
product_badges id# product_id# name value+ expires_at@
attributes id# name value
attribute_values id# attribute_id# value
specs id# sku name value unit
car_properties id# car_id# name value
catalog_product_entity_varchar value_id# attribute_id# store_id# entity_id# value
translations id# locale key value+
jobs id# title description+ salary# expires_at@
sessions id# title room starts_at@ abstract+
options id# question_id# label
coupons id# code value# expires_at@
products id# name price# stock# brand_id# data+
posts id# name content+
deals id# name value stage source contact email
geocaches id# name latitude# longitude#
"""
MARKS = {"#": (Kind.INTEGER, "int"), "@": (Kind.DATETIME, "datetime"), "+": (Kind.TEXT, "longtext")}


def table(line):
    name, *marked = line.split()
    types = (MARKS.get(each[-1], (Kind.TEXT, "varchar")) for each in marked)
    columns = [Column(each.rstrip("#@+"), kind, sql_type=sql) for each, (kind, sql) in zip(marked, types, strict=True)]
    return Table(TableName("shop", name), tuple(columns), (columns[0].name,))


@pytest.mark.parametrize("line", STORES.strip().splitlines())
def test_an_applications_store_is_left_out(line):
    assert store_reason(table(line))


@pytest.mark.parametrize("line", ORDINARY.strip().splitlines())
def test_a_catalogues_attributes_and_other_lookalikes_stay(line):
    assert store_reason(table(line)) is None
