# Envoy asks Stint through its ext_authz filter. Run:
#
#   stint serve --decide 8081 --config stint.yaml
#   envoy -c ext_authz.yaml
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
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      # Admit while Stint cannot be reached.
                      failure_mode_allow: true
                      # Authorization always goes. Add each other header that the policy reads.
                      allowed_headers:
                        patterns:
                          - {exact: x-forwarded-for}
                          - {exact: x-api-key}
                          - {exact: cookie}
                          - {exact: origin}
                          - {exact: access-control-request-method}
                          # Without these, a client could get past a rule by naming its method in one.
                          - {exact: x-http-method-override}
                          - {exact: x-http-method}
                          - {exact: x-method-override}
                      http_service:
                        # Half of the timeout bounds "over: wait".
                        server_uri: {uri: "http://stint", cluster: stint, timeout: 0.25s}
                        path_prefix: /check
                        # authorization_request: {headers_to_add: [{key: stint-token, value: "the value of --decide-token"}]}
                        authorization_response:
                          allowed_upstream_headers:
                            patterns: [{exact: stint-degraded}]
                          allowed_client_headers_on_success:
                            patterns: [{contains: ratelimit}, {exact: stint-degraded}]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: stint
      load_assignment:
        cluster_name: stint
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3000}}}
