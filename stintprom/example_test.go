package stintprom_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stint/stint"
	"github.com/stint/stint/stintprom"
)

func Example() {
	lim := stint.New(stint.Config{})
	defer lim.Close()

	registry := prometheus.NewRegistry() // or prometheus.DefaultRegisterer
	registry.MustRegister(stintprom.New(lim, stintprom.Config{}))

	perUser := stint.TokenBucket("user", stint.PerMinute(2), 0)
	for range 3 {
		if _, err := lim.Allow(context.Background(), perUser.For("u_42")); err != nil {
			log.Print(err)
		}
	}

	families, _ := registry.Gather()
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if n := metric.GetCounter().GetValue(); family.GetName() == "stint_decisions_total" && n > 0 {
				fmt.Println(metric.GetLabel()[0].GetValue(), n)
			}
		}
	}
	// Output:
	// admitted 2
	// refused 1
}
