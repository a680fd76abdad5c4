# The code server of compose.yaml. Every run starts in it, so the webserver can terminate those that the daemon launched.
load_from:
  - grpc_server:
      host: dagster-code
      port: 4000
      location_name: kgrec
