# `make image` supplies the base image, which is empty, and VERSION.
defaultPlatforms: [linux/amd64, linux/arm64]
builds:
  - id: postern
    main: ./gateway/cmd/postern
    ldflags: ["-s", "-w", "-X main.version={{ .Env.VERSION }}"]
