# The same user and directories as docker/Dockerfile, so that it serves the
# docker driver and Compose.
{
  lib,
  dockerTools,
  aether,
}:

let
  owner = "65532:65532";
in
dockerTools.buildLayeredImage {
  name = "aether";
  tag = "nix";

  contents = [ dockerTools.caCertificates ];

  # A new volume takes its owner from the directory that it covers.
  fakeRootCommands = ''
    mkdir data keys
    chown ${owner} data keys
  '';

  config = {
    Entrypoint = [ (lib.getExe aether) ];
    User = owner;
    WorkingDir = "/data";
  };
}
