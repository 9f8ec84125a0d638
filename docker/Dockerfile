# Debian 12, or another system that scripts/package runs on.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
COPY . /source
RUN /source/scripts/package

FROM ${BASE} AS gateway
COPY --from=build /source/build/packages /source/build/packages
COPY docker /source/docker
RUN /source/docker/install && rm -r /source
ENV AWS_EC2_METADATA_DISABLED=true
USER crowfly
WORKDIR /var/lib/crowfly
EXPOSE 9000
HEALTHCHECK --interval=5s --timeout=30s --start-period=120s CMD ["/usr/lib/crowfly/demo/healthy"]
CMD ["crowfly-gateway", "--data", "/var/lib/crowfly", "--listen", "0.0.0.0:9000"]

# With PostgreSQL and HAProxy, for the demo's scale profile.
FROM gateway AS scale
USER root
COPY docker /source/docker
RUN /source/docker/install-scale && rm -r /source
USER crowfly

# The last stage is the default.
FROM gateway
