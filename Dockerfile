# docker build -t backstop .                  the image
# docker build --target deb --output dist .   the .deb
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/install-packages scripts/
RUN scripts/install-packages build package
COPY . .
RUN scripts/package && docker/make-root build/release/backstop /image

FROM scratch AS deb
COPY --from=build /src/build/release/*.deb /

FROM scratch
COPY --from=build /image /
USER 65532:65532
# A file mounted as /etc/backstop/backstop.yaml is served; without one, the environment says what to serve.
WORKDIR /etc/backstop
ENV BACKSTOP_LISTEN=0.0.0.0:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["/usr/bin/backstop", "health"]
ENTRYPOINT ["/usr/bin/backstop"]
CMD ["serve"]
