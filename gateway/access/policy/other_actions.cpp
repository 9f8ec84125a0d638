#include "gateway/access/policy/other_actions.h"

#include <algorithm>

#include "gateway/access/policy/wildcard.h"
#include "platform/text.h"

namespace crowfly::gateway::access {
namespace {

constexpr std::string_view kOtherActions =
    "allowvendedlogdeliveryforresource associateaccessgrantsidentitycenter createaccessgrant "
    "createaccessgrantsinstance createaccessgrantslocation createaccesspoint createaccesspointforobjectlambda "
    "createbucketmetadatatableconfiguration createjob createmultiregionaccesspoint createstoragelensgroup "
    "deleteaccessgrant deleteaccessgrantsinstance deleteaccessgrantsinstanceresourcepolicy deleteaccessgrantslocation "
    "deleteaccesspoint deleteaccesspointforobjectlambda deleteaccesspointpolicy "
    "deleteaccesspointpolicyforobjectlambda deletebucketmetadatatableconfiguration deletejobtagging "
    "deletemultiregionaccesspoint deleteobjectannotation deleteobjectversionannotation deletestoragelensconfiguration "
    "deletestoragelensconfigurationtagging deletestoragelensgroup describejob describemultiregionaccesspointoperation "
    "dissociateaccessgrantsidentitycenter getaccessgrant getaccessgrantsinstance getaccessgrantsinstanceforprefix "
    "getaccessgrantsinstanceresourcepolicy getaccessgrantslocation getaccesspoint "
    "getaccesspointconfigurationforobjectlambda getaccesspointforobjectlambda getaccesspointpolicy "
    "getaccesspointpolicyforobjectlambda getaccesspointpolicystatus getaccesspointpolicystatusforobjectlambda "
    "getaccountpublicaccessblock getanalyticsconfiguration getbucketabac getbucketdefaultstorageclass "
    "getbucketmetadatatableconfiguration getdataaccess getincompleteupload getintelligenttieringconfiguration "
    "getinventoryconfiguration getjobtagging getmetricsconfiguration getmultiregionaccesspoint "
    "getmultiregionaccesspointpolicy getmultiregionaccesspointpolicystatus getmultiregionaccesspointroutes "
    "getobjectannotation getobjecttorrent getobjectversionannotation getobjectversionannotationforreplication "
    "getobjectversionforreplication getobjectversiontorrent getstoragelensconfiguration "
    "getstoragelensconfigurationtagging getstoragelensdashboard getstoragelensgroup initiatereplication "
    "listaccessgrants listaccessgrantsinstances listaccessgrantslocations listaccesspoints "
    "listaccesspointsforobjectlambda listcalleraccessgrants listjobs listmultiregionaccesspoints "
    "listobjectannotations listobjectversionannotations liststoragelensconfigurations liststoragelensgroups "
    "listtagsforresource objectowneroverridetobucketowner pausereplication putaccessgrantsinstanceresourcepolicy "
    "putaccesspointconfigurationforobjectlambda putaccesspointpolicy putaccesspointpolicyforobjectlambda "
    "putaccesspointpublicaccessblock putaccountpublicaccessblock putanalyticsconfiguration putbucketabac "
    "putbucketdefaultstorageclass putbucketwebsite putintelligenttieringconfiguration putinventoryconfiguration "
    "putjobtagging putmetricsconfiguration putmultiregionaccesspointpolicy putobjectannotation "
    "putobjectversionannotation putstoragelensconfiguration putstoragelensconfigurationtagging replicatedelete "
    "replicateobject replicateobjectannotation replicatetags restoreobject submitmultiregionaccesspointroutes "
    "tagresource untagresource updateaccessgrantslocation updatebucketmetadataannotationtableconfiguration "
    "updatebucketmetadatainventorytableconfiguration updatebucketmetadatajournaltableconfiguration updatejobpriority "
    "updatejobstatus updateobjectencryption updatestoragelensgroup ";

constexpr std::string_view kOtherServices =
    "account admin athena cloudwatch dynamodb ec2 ecr glue iam kms lambda logs organizations s3-object-lambda "
    "s3-outposts s3express s3tables sagemaker secretsmanager sns sqs ssm sts";

}  // namespace

bool is_other_service(std::string_view name) {
  return std::ranges::count(platform::split_list(kOtherServices, ' '), name) > 0;
}

bool matches_other_action(std::string_view pattern) {
  return std::ranges::any_of(platform::split_list(kOtherActions, ' '),
                             [pattern](std::string_view name) { return matches(pattern, "s3:" + std::string(name)); });
}

}  // namespace crowfly::gateway::access
