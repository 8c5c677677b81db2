# Envoy asks Stint through its rate limit filter. Run:
#
#   stint serve --rls 8082 --config stint.yaml
#   envoy -c ratelimit.yaml
static_resources:
  listeners:
    - address: {socket_address: {address: 0.0.0.0, port_value: 8080}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: app
                use_remote_address: true
                route_config:
                  internal_only_headers: [stint-degraded]
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - {match: {prefix: /}, route: {cluster: app}}
                      # Envoy reads a descriptor's hits_addend only here, and not in the host's own rate_limits.
                      typed_per_filter_config:
                        envoy.filters.http.ratelimit:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          rate_limits:
                            - actions:
                                - remote_address: {}
                                - request_headers: {header_name: ":method", descriptor_key: method}
                                - request_headers: {header_name: ":authority", descriptor_key: host}
                                - request_headers: {header_name: ":path", descriptor_key: path, skip_if_absent: true}
                                # One for each header that the policy reads. Without skip_if_absent,
                                # a client that leaves the header out is never asked about.
                                - request_headers: {header_name: authorization, descriptor_key: "header:authorization", skip_if_absent: true}
                                - request_headers: {header_name: x-api-key, descriptor_key: "header:x-api-key", skip_if_absent: true}
                                # Without these, a client could get past a rule by naming its method in one.
                                - request_headers: {header_name: x-http-method-override, descriptor_key: "header:x-http-method-override", skip_if_absent: true}
                                - request_headers: {header_name: x-http-method, descriptor_key: "header:x-http-method", skip_if_absent: true}
                                - request_headers: {header_name: x-method-override, descriptor_key: "header:x-method-override", skip_if_absent: true}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: app
                      # Envoy makes the X-RateLimit headers from Stint's statuses.
                      enable_x_ratelimit_headers: DRAFT_VERSION_03
                      # Envoy admits the request after this long. Half of it bounds "over: wait".
                      timeout: 0.25s
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service: {envoy_grpc: {cluster_name: stint}}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: stint
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: stint
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8082}}}
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3000}}}
