package redisstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/stint/stint"
	"github.com/stint/stint/redisstore"
)

func Example() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	defer client.Close()

	store := redisstore.New(client, redisstore.Config{Namespace: "shop"})
	if err := store.Check(ctx); err != nil { // a wrong password; an absent Redis is not an error
		log.Print(err)
		return
	}
	lim := stint.New(stint.Config{Store: store})
	defer lim.Close()

	perUser := stint.TokenBucket("user", stint.PerSecond(10), 20)
	d, err := lim.Allow(ctx, perUser.For("u_42"))
	fmt.Println(d.Allowed, d.Remaining, d.Fallback, err)
}
