// The operations that are not built. Each is refused, and counted, under its own name.

#include "gateway/api/routing/routes.h"

namespace crowfly::gateway::api {

const std::vector<UnbuiltOperation> kUnbuiltOperations{
    {"GetBucketAbac", "GET", Scope::bucket, "abac"},
    {"PutBucketAbac", "PUT", Scope::bucket, "abac"},
    {"GetBucketAnalyticsConfiguration", "GET", Scope::bucket, "analytics", "id"},
    {"ListBucketAnalyticsConfigurations", "GET", Scope::bucket, "analytics"},
    {"PutBucketAnalyticsConfiguration", "PUT", Scope::bucket, "analytics"},
    {"DeleteBucketAnalyticsConfiguration", "DELETE", Scope::bucket, "analytics"},
    {"GetBucketDefaultStorageClass", "GET", Scope::bucket, "default-storage-class"},
    {"PutBucketDefaultStorageClass", "PUT", Scope::bucket, "default-storage-class"},
    {"GetBucketIntelligentTieringConfiguration", "GET", Scope::bucket, "intelligent-tiering", "id"},
    {"ListBucketIntelligentTieringConfigurations", "GET", Scope::bucket, "intelligent-tiering"},
    {"PutBucketIntelligentTieringConfiguration", "PUT", Scope::bucket, "intelligent-tiering"},
    {"DeleteBucketIntelligentTieringConfiguration", "DELETE", Scope::bucket, "intelligent-tiering"},
    {"GetBucketInventoryConfiguration", "GET", Scope::bucket, "inventory", "id"},
    {"ListBucketInventoryConfigurations", "GET", Scope::bucket, "inventory"},
    {"PutBucketInventoryConfiguration", "PUT", Scope::bucket, "inventory"},
    {"DeleteBucketInventoryConfiguration", "DELETE", Scope::bucket, "inventory"},
    {"GetBucketMetricsConfiguration", "GET", Scope::bucket, "metrics", "id"},
    {"ListBucketMetricsConfigurations", "GET", Scope::bucket, "metrics"},
    {"PutBucketMetricsConfiguration", "PUT", Scope::bucket, "metrics"},
    {"DeleteBucketMetricsConfiguration", "DELETE", Scope::bucket, "metrics"},
    {"CreateBucketMetadataConfiguration", "POST", Scope::bucket, "metadataConfiguration"},
    {"GetBucketMetadataConfiguration", "GET", Scope::bucket, "metadataConfiguration"},
    {"DeleteBucketMetadataConfiguration", "DELETE", Scope::bucket, "metadataConfiguration"},
    {"CreateBucketMetadataTableConfiguration", "POST", Scope::bucket, "metadataTable"},
    {"GetBucketMetadataTableConfiguration", "GET", Scope::bucket, "metadataTable"},
    {"DeleteBucketMetadataTableConfiguration", "DELETE", Scope::bucket, "metadataTable"},
    {"UpdateBucketMetadataAnnotationTableConfiguration", "PUT", Scope::bucket, "metadataAnnotationTable"},
    {"UpdateBucketMetadataInventoryTableConfiguration", "PUT", Scope::bucket, "metadataInventoryTable"},
    {"UpdateBucketMetadataJournalTableConfiguration", "PUT", Scope::bucket, "metadataJournalTable"},
    {"PutBucketReplication", "PUT", Scope::bucket, "replication"},
    {"PutBucketWebsite", "PUT", Scope::bucket, "website"},
    {"CreateSession", "GET", Scope::bucket, "session"},
    {"ListDirectoryBuckets", "GET", Scope::service, "max-directory-buckets"},
    {"GetObjectAnnotation", "GET", Scope::object, "annotation", "annotationName"},
    {"PutObjectAnnotation", "PUT", Scope::object, "annotation"},
    {"DeleteObjectAnnotation", "DELETE", Scope::object, "annotation"},
    {"GetObjectTorrent", "GET", Scope::object, "torrent"},
    {"GetPart", "GET", Scope::object, "part", "uploadId"},
    {"RestoreObject", "POST", Scope::object, "restore"},
    {"SelectObjectContent", "POST", Scope::object, "select"},
    {"UpdateObjectEncryption", "PUT", Scope::object, "encryption"},

    // MinIO's. Its clients would take a listing for a stream of events.
    {"ListenBucketNotification", "GET", Scope::bucket, "events"},
    {"ListenNotification", "GET", Scope::service, "events"},
};

}  // namespace crowfly::gateway::api
