{
  description = "A stand-in for the little of nixpkgs that `nix run .#demo` uses, with the host's Go";

  outputs =
    { self }:
    let
      lib = {
        genAttrs =
          names: f:
          builtins.listToAttrs (
            map (name: {
              inherit name;
              value = f name;
            }) names
          );
        getExe = package: "${package}/bin/${package.meta.mainProgram}";
        optionalAttrs = condition: set: if condition then set else { };
        optionalString = condition: text: if condition then text else "";
      };

      systems = [
        "aarch64-darwin"
        "aarch64-linux"
        "x86_64-darwin"
        "x86_64-linux"
      ];
    in
    {
      inherit lib;
      legacyPackages = lib.genAttrs systems (system: import ./packages.nix { inherit lib system; });
    };
}
