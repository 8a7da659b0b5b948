# The context is bin/image, where `make image` puts a Linux binary and an empty
# directory. Nothing is pulled.
FROM scratch
LABEL aether.image=dockerfile
# A new volume takes its owner from the directory that it covers.
COPY --chown=65532:65532 data /data
COPY --chown=65532:65532 data /keys
COPY aether /aether
USER 65532:65532
WORKDIR /data
ENTRYPOINT ["/aether"]
