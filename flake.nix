{
  description = "Aether, a pub-sub broker mesh for machines that you run yourself";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { self, nixpkgs }:
    let
      inherit (nixpkgs) lib;

      systems = [
        "aarch64-darwin"
        "aarch64-linux"
        "x86_64-darwin"
        "x86_64-linux"
      ];
      forEachSystem = f: lib.genAttrs systems (system: f system nixpkgs.legacyPackages.${system});
      onLinux = pkgs: lib.optionalAttrs pkgs.stdenv.hostPlatform.isLinux;

      # A flake cannot see its Git tags, so a build goes by the date of its commit.
      date = builtins.match "(....)(..)(..).*" (self.lastModifiedDate or "19700101");
      aetherFor =
        pkgs:
        pkgs.callPackage ./nix/package.nix {
          version = "0-unstable-${builtins.concatStringsSep "-" date}";
          commit = self.rev or self.dirtyRev or "";
        };
    in
    {
      packages = forEachSystem (
        _: pkgs:
        let
          aether = aetherFor pkgs;
        in
        {
          inherit aether;
          default = aether;
        }
        // onLinux pkgs { image = pkgs.callPackage ./nix/image.nix { inherit aether; }; }
      );

      apps = forEachSystem (
        system: pkgs:
        let
          aether = lib.getExe self.packages.${system}.aether;
        in
        {
          default = {
            type = "app";
            program = aether;
            meta.description = "Aether's command line";
          };
          demo = {
            type = "app";
            program = lib.getExe (pkgs.writeShellScriptBin "aether-demo" ''exec ${aether} demo "$@"'');
            meta.description = "Three brokers, their clients and the console";
          };
        }
      );

      devShells = forEachSystem (_: pkgs: { default = pkgs.callPackage ./nix/shell.nix { }; });

      checks = forEachSystem (
        system: pkgs:
        builtins.removeAttrs self.packages.${system} [ "default" ]
        // onLinux pkgs {
          nixos = pkgs.testers.runNixOSTest {
            imports = [ ./nix/test.nix ];
            defaults.imports = [ self.nixosModules.default ];
          };
        }
      );

      overlays.default = final: prev: { aether = aetherFor final; };

      # The package comes from this flake's nixpkgs, since the host's may have too old a Go.
      nixosModules.default =
        { lib, pkgs, ... }:
        {
          imports = [ ./nix/module.nix ];
          services.aether.package = lib.mkDefault self.packages.${pkgs.stdenv.hostPlatform.system}.aether;
        };
    };
}
