package member

import (
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/wire"
)

// Key is an Ed25519 private key together with the ID that it signs for. The
// ID embeds the public key, so it is all that a verifier needs.
type Key struct {
	ID      peer.ID
	Private crypto.PrivKey
}

// NewKey returns a random key.
func NewKey() Key {
	private, _, err := crypto.GenerateEd25519Key(nil)
	if err != nil {
		panic(err) // crypto/rand does not fail
	}
	id, err := peer.IDFromPrivateKey(private)
	if err != nil {
		panic(err) // every Ed25519 key has an ID
	}
	return Key{ID: id, Private: private}
}

// MarshalBinary returns the private key's bytes.
func (k Key) MarshalBinary() ([]byte, error) { return k.Private.Raw() }

// UnmarshalBinary reads what MarshalBinary wrote.
func (k *Key) UnmarshalBinary(data []byte) (err error) {
	if k.Private, err = crypto.UnmarshalEd25519PrivateKey(data); err != nil {
		return err
	}
	k.ID, err = peer.IDFromPrivateKey(k.Private)
	return err
}

// Sign signs v. The purpose keeps a signature from being reused for another.
func Sign[T any](key Key, purpose string, v T) []byte {
	signature, err := key.Private.Sign(signedBytes(purpose, v))
	if err != nil {
		panic(err) // Ed25519 signing does not fail
	}
	return signature
}

// Signed reports whether signer made the signature over v for that purpose.
func Signed[T any](signer peer.ID, purpose string, v T, signature []byte) bool {
	public, err := signer.ExtractPublicKey()
	if err != nil {
		return false
	}
	ok, err := public.Verify(signedBytes(purpose, v), signature)
	return ok && err == nil
}

func signedBytes[T any](purpose string, v T) []byte {
	return append([]byte("shoal "+purpose+"\x00"), wire.Encode(v)...)
}
