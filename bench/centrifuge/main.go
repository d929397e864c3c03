// The benchmark's logins, calls and relay on Centrifuge, in its Protobuf protocol.
//
//	centrifuge --key public.pem --audience 5
//
// Arguments and bundles are MessagePack, which it passes on without reading them.
package main

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"

	"github.com/centrifugal/centrifuge"
	"github.com/golang-jwt/jwt/v5"
)

// seats keeps one client instance for each user.
type seats struct {
	sync.Mutex
	byUser map[string]*seat
}

type seat struct {
	instance string
	clients  map[*centrifuge.Client]struct{}
}

// take returns the connections of the instance that it displaces.
func (s *seats) take(client *centrifuge.Client, instance string) map[*centrifuge.Client]struct{} {
	s.Lock()
	defer s.Unlock()
	old := s.byUser[client.UserID()]
	if old != nil && old.instance == instance {
		old.clients[client] = struct{}{}
		return nil
	}
	s.byUser[client.UserID()] = &seat{instance, map[*centrifuge.Client]struct{}{client: {}}}
	if old == nil {
		return nil
	}
	return old.clients
}

func (s *seats) leave(client *centrifuge.Client) {
	s.Lock()
	defer s.Unlock()
	if seat := s.byUser[client.UserID()]; seat != nil {
		if delete(seat.clients, client); len(seat.clients) == 0 {
			delete(s.byUser, client.UserID())
		}
	}
}

func serve(node *centrifuge.Node, client *centrifuge.Client) {
	user, _ := strconv.ParseUint(client.UserID(), 10, 32)
	client.OnRPC(func(call centrifuge.RPCEvent, reply centrifuge.RPCCallback) {
		var err error
		switch call.Method {
		case "StartWatchingUser":
			// The one argument is the player, whose shortest encoding names the channel.
			err = client.Subscribe(channelOf(call.Data[1:]))
		case "UpdateStatus", "BeginPlaySessionV2":
		default:
			err = centrifuge.ErrorMethodNotFound
		}
		reply(centrifuge.RPCReply{}, err)
	})
	// A message is [nil, bundle], and watchers get [player, bundle].
	client.OnMessage(func(message centrifuge.MessageEvent) {
		player := encode(uint32(user))
		event := append(append([]byte{0x92}, player...), message.Data[2:]...)
		if _, err := node.Publish(channelOf(player), event); err != nil {
			client.Disconnect(centrifuge.DisconnectServerError)
		}
	})
}

func channelOf(player []byte) string {
	return fmt.Sprintf("watch:%x", player)
}

// encode gives a number's shortest form in MessagePack.
func encode(number uint32) []byte {
	switch {
	case number < 1<<7:
		return []byte{byte(number)}
	case number < 1<<8:
		return []byte{0xcc, byte(number)}
	case number < 1<<16:
		return binary.BigEndian.AppendUint16([]byte{0xcd}, uint16(number))
	}
	return binary.BigEndian.AppendUint32([]byte{0xce}, number)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	keyFile, audience := flag.String("key", "", "the issuer's public key"), flag.String("audience", "", "")
	flag.Parse()
	key := must(jwt.ParseRSAPublicKeyFromPEM(must(os.ReadFile(*keyFile))))
	parser := jwt.NewParser(jwt.WithValidMethods([]string{"RS256"}), jwt.WithAudience(*audience))

	node := must(centrifuge.New(centrifuge.Config{}))
	node.OnConnecting(func(_ context.Context, event centrifuge.ConnectEvent) (centrifuge.ConnectReply, error) {
		var claims jwt.RegisteredClaims
		if _, err := parser.ParseWithClaims(event.Token, &claims, func(*jwt.Token) (any, error) { return key, nil }); err != nil {
			return centrifuge.ConnectReply{}, centrifuge.DisconnectInvalidToken
		}
		return centrifuge.ConnectReply{
			// The client's data is the id of its instance.
			Credentials:        &centrifuge.Credentials{UserID: claims.Subject, Info: event.Data},
			MaxMessagesInFrame: -1,
			ReplyWithoutQueue:  true,
		}, nil
	})
	seats := seats{byUser: map[string]*seat{}}
	node.OnConnect(func(client *centrifuge.Client) {
		for old := range seats.take(client, string(client.Info())) {
			old.Disconnect(centrifuge.DisconnectForceNoReconnect)
		}
		client.OnDisconnect(func(centrifuge.DisconnectEvent) { seats.leave(client) })
		serve(node, client)
	})
	if err := node.Run(); err != nil {
		log.Fatal(err)
	}

	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Printf("listening on http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, centrifuge.NewWebsocketHandler(node, centrifuge.WebsocketConfig{
		ReadBufferSize:     512,
		UseWriteBufferPool: true,
		// The generator's idle connections read nothing, so they answer no ping.
		PingPongConfig: centrifuge.PingPongConfig{PongTimeout: -1},
	})))
}
